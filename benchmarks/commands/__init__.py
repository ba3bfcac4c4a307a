"""Whole commands and Python calls, each beside a peer or a floor."""
