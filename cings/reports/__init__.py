"""Comparisons of runs. Internal."""
