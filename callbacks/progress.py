"""The progress bar, and the speed and memory that it shows."""

import logging
import time
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import TQDMProgressBar

from cings.batches.packing import TrainingStep
from cings.runtime.devices import peak_memory_gb

logger = logging.getLogger("cings")

_SHOWN = {
    "train/loss": "loss",
    "train/tokens_per_second": "tokens/s",
    "val/loss": "val_loss",
    "val/accuracy": "val_accuracy",
}


class ProgressBar(TQDMProgressBar):
    def get_metrics(
        self, trainer: Trainer, pl_module: LightningModule
    ) -> dict[str, int | str | float | dict[str, float]]:
        metrics = super().get_metrics(trainer, pl_module)
        return {short: metrics[name] for name, short in _SHOWN.items() if name in metrics}

    # The module scores the answers after these two hooks, and its messages should start a line.

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.test_progress_bar.close()

    def on_predict_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.predict_progress_bar.close()


class Throughput(Callback):
    """Counts real tokens, over all ranks, in the time from one step's end to the next's."""

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._tokens = 0
        self._seconds = 0.0
        self._peak_gb = 0.0  # kept, since the model has left its GPU by the end
        self._since: float | None = None

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        self._since = self._since or time.perf_counter()

    def on_train_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        step: TrainingStep,
        *_: Any,
    ) -> None:
        assert self._since is not None
        now = time.perf_counter()
        self._tokens += step.tokens
        self._seconds += now - self._since
        # Lightning would put plain numbers on the device, and wait to read them back.
        speed = torch.tensor(step.tokens / (now - self._since))
        pl_module.log("train/tokens_per_second", speed, prog_bar=True)
        self._peak_gb = peak_memory_gb(pl_module.device)
        pl_module.log("train/peak_memory_gb", torch.tensor(self._peak_gb))
        self._since = now

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._since = None

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._since = None

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._tokens:
            logger.info(
                "Trained on %s tokens at %s tokens/s. Peak memory: %.1f GB.",
                f"{self._tokens:,}",
                f"{self._tokens / self._seconds:,.0f}",
                self._peak_gb,
            )
