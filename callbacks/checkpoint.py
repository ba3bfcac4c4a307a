"""Decides when to save a checkpoint, and which to keep."""

import time
from dataclasses import dataclass
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from cings.errors import require_at_least
from cings.runs.checkpoint_series import CheckpointSeries
from cings.runtime.ranks import Rank
from lightning_modules.checkpoint_io import FolderCheckpointIO


@dataclass
class CheckpointPolicy:
    """When to save, besides at the end of each epoch and on SIGTERM or Ctrl-C.

    Args:
        every_minutes: Save when this long has passed since the last checkpoint.
        every_steps: Save at each multiple of this many steps.
        keep: How many of the newest checkpoints stay on disk.
    """

    every_minutes: float | None = 30
    every_steps: int | None = None
    keep: int = 2

    def __post_init__(self) -> None:
        require_at_least(0, "--checkpoints.every_minutes", self.every_minutes)
        require_at_least(1, "--checkpoints.every_steps", self.every_steps)
        require_at_least(1, "--checkpoints.keep", self.keep)


class SaveCheckpoints(Checkpoint):
    def __init__(self, series: CheckpointSeries, policy: CheckpointPolicy) -> None:
        self._series = series
        self._policy = policy

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        trainer.strategy.checkpoint_io = FolderCheckpointIO(with_optimizer=stage == "fit")

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._note_saved(trainer)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        step, minutes = trainer.global_step, self._policy.every_minutes
        periods = (trainer.num_training_batches, self._policy.every_steps)
        is_due = any(period and step % period == 0 for period in periods)
        is_late = minutes is not None and time.monotonic() - self._saved_at >= 60 * minutes
        # Clocks differ, and all ranks must save together.
        is_late = bool(Rank.of(trainer).largest(is_late))
        if is_due or is_late or step == trainer.max_steps or trainer.should_stop:
            self.save(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.save(trainer)

    def save(self, trainer: Trainer) -> None:
        if trainer.global_step == self._saved_step or trainer.fast_dev_run:  # type: ignore[attr-defined]
            return
        path = self._series.at(trainer.global_step)
        trainer.save_checkpoint(path, weights_only=False)  # with the optimizer's state
        if trainer.is_global_zero:
            self._series.make_newest(path, self._policy.keep)
        self._note_saved(trainer)

    def _note_saved(self, trainer: Trainer) -> None:
        self._saved_step, self._saved_at = trainer.global_step, time.monotonic()
