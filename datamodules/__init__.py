"""DataModules. The names in `__all__` are public; the rest is internal."""

from datamodules.text import TextDataModule

__all__ = ["TextDataModule"]
