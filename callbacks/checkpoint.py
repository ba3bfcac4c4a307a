"""Keeps `checkpoints/last.ckpt` up to date."""

from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from cings.storage import replacing


class LastCheckpoint(Checkpoint):
    """Saves after each epoch's last step, and after the run's."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._saved_step = 0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._saved_step = trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        ends_epoch = trainer.global_step % trainer.num_training_batches == 0
        if ends_epoch or trainer.global_step == trainer.max_steps or trainer.should_stop:
            self._save(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.global_step != self._saved_step:
            self._save(trainer)

    def _save(self, trainer: Trainer) -> None:
        trainer.save_checkpoint(self._path, weights_only=False)  # with the optimizer's state
        self._saved_step = trainer.global_step


class StreamingCheckpointIO(TorchCheckpointIO):
    """Writes straight to disk, where Lightning would first copy the whole file into memory."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        with replacing(Path(path)) as draft, draft.open("wb") as file:
            torch.save(checkpoint, file)
