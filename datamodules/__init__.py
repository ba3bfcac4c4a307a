"""DataModules. The names in `__all__` are public; the rest is internal."""

from cings.batches.packing import TrainingRow
from cings.batches.steps import training_steps
from datamodules.audit import AuditDataModule
from datamodules.checker import CheckerDataModule
from datamodules.presets import (
    BasedDataModule,
    KiltDataModule,
    LlavaInstructDataModule,
    LlavaPretrainDataModule,
    PreferenceDataModule,
)
from datamodules.text import TextDataModule
from datamodules.vlm import VlmDataModule

__all__ = [
    "AuditDataModule",
    "BasedDataModule",
    "CheckerDataModule",
    "KiltDataModule",
    "LlavaInstructDataModule",
    "LlavaPretrainDataModule",
    "PreferenceDataModule",
    "TextDataModule",
    "TrainingRow",
    "VlmDataModule",
    "training_steps",
]
