"""On SIGTERM or Ctrl-C, finishes the step, saves it and stops."""

import logging
import signal
import threading
from collections.abc import Callable, Iterable
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from cings.runtime.ranks import Rank

logger = logging.getLogger("cings")

# SLURM can be told to send SIGUSR1, on which Lightning would save in the middle of a step.
_SIGNALS = [one for one in signal.Signals if one.name in ("SIGINT", "SIGTERM", "SIGUSR1")]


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
    """Lightning puts the former handlers back when the run ends."""
    if threading.current_thread() is threading.main_thread():
        for one in signals:
            signal.signal(one, handler)
