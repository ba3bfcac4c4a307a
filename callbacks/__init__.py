"""Callbacks that fill a run folder. The names in `__all__` are public."""

from callbacks.checkpoint import CheckpointPolicy
from callbacks.defaults import default_callbacks

__all__ = ["CheckpointPolicy", "default_callbacks"]
