"""Generated datasets. Internal."""
