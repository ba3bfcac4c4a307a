"""LightningModules and their Trainer. The names in `__all__` are public; the rest is internal."""

from cings.models.optimization import Optimization
from lightning_modules.base import BaseModule
from lightning_modules.checker import CheckerModule
from lightning_modules.fsdp import FsdpStrategy
from lightning_modules.presets import AttentionProbeModule, PreferenceModule
from lightning_modules.text import TextModule
from lightning_modules.trainer import Trainer
from lightning_modules.vlm import VlmModule

__all__ = [
    "AttentionProbeModule",
    "BaseModule",
    "CheckerModule",
    "FsdpStrategy",
    "Optimization",
    "PreferenceModule",
    "TextModule",
    "Trainer",
    "VlmModule",
]
