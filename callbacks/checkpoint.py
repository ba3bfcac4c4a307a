"""Decides when to save a checkpoint and which to keep, and saves one on SIGTERM or Ctrl-C."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from cings.errors import require_at_least
from cings.runs.folder import CheckpointSeries
from cings.runtime.distributed import Rank
from lightning_modules.checkpoint_io import FolderCheckpointIO

logger = logging.getLogger("cings")

# SLURM can be told to send SIGUSR1, on which Lightning would save in the middle of a step.
_SIGNALS = [one for one in signal.Signals if one.name in ("SIGINT", "SIGTERM", "SIGUSR1")]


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


class Stopped(SystemExit):
    """All ranks raise this together."""


class StopSignals(Callback):
    """A signal to any one rank stops them all, at the same step."""

    def __init__(self, save: Callable[[Trainer], None] | None) -> None:
        self._save = save
        self._received = 0
        self._agreed = 0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._received = self._agreed = 0
        _handle(_SIGNALS, self._note if self._save else signal.SIG_DFL)
        # Lightning's own check for the signal is then needless, and waits for the GPU in each step.
        vars(trainer.fit_loop.epoch_loop)["_broadcast_sigterm_tensor"] = lambda: None

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self._save_if_signalled(trainer)

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        self._stop_if_agreed(trainer)  # only now, so that the saved step is logged

    def on_validation_batch_start(self, trainer: Trainer, *_: Any) -> None:
        self._save_if_signalled(trainer)
        self._stop_if_agreed(trainer)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Outside training there is nothing to wait for or to save, which Lightning would try.
        if trainer.state.fn != "fit":
            _handle(set(_SIGNALS) - {signal.SIGINT}, signal.SIG_DFL)

    on_test_start = on_predict_start = on_validation_start

    def _note(self, number: int, frame: object) -> None:
        self._received = number
        if number == signal.SIGINT:
            logger.warning("\nSaving after this step. Press Ctrl-C again to stop at once.")
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _save_if_signalled(self, trainer: Trainer) -> None:
        if not self._save or trainer.state.fn != "fit":
            return
        self._agreed = int(Rank.of(trainer).largest(self._received))
        if self._agreed:
            self._save(trainer)

    def _stop_if_agreed(self, trainer: Trainer) -> None:
        if self._agreed:
            logger.warning(
                "\nStopped by %s, and saved at step %d. Continue with `--ckpt_path last`.",
                signal.Signals(self._agreed).name,
                trainer.global_step,
            )
            # Lightning's launcher would kill the first rank if another ended in failure.
            raise Stopped(0 if trainer.local_rank else 128 + self._agreed)


def _handle(signals: Iterable[signal.Signals], handler: Any) -> None:
    """Sets a handler for the signals. Lightning puts the former ones back when the run ends."""
    if threading.current_thread() is threading.main_thread():
        for one in signals:
            signal.signal(one, handler)
