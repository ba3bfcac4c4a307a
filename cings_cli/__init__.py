"""The command line: parse, call, print. Only `main` is public."""

from cings_cli.dispatch import main

__all__ = ["main"]
