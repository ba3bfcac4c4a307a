"""The support checker against people's labels."""
