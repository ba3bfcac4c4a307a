"""LightningModules. The names in `__all__` are public; the rest is internal."""

from lightning_modules.text import TextModule

__all__ = ["TextModule"]
