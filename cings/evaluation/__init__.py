"""An engine, rows and metrics give scores. Internal."""
