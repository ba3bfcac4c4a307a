"""The callbacks that the command line adds to every run. Internal."""
