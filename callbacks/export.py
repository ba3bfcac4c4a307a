"""Ends a run with `export/`."""

import logging
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from cings.models.record import is_export_of
from cings.runs.folder import RunFolder
from lightning_modules.base import BaseModule

logger = logging.getLogger("cings")


class Export(Callback):
    def __init__(self, run: RunFolder) -> None:
        self._run = run

    def on_fit_start(self, *_: Any) -> None:
        self._has_trained = False

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.is_global_zero and not (self._has_trained or trainer.fast_dev_run):  # type: ignore[attr-defined]
            self._run.mark_stale()
        self._has_trained = True

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.fast_dev_run:  # type: ignore[attr-defined]
            return
        model = BaseModule.of(trainer)
        stands = is_export_of(self._run.export, model.record.training)
        if trainer.strategy.broadcast(stands and not self._has_trained):
            logger.info("Nothing was left to train, so %s stands.", self._run.export)
            return
        model.export(self._run.export)
        if trainer.is_global_zero:
            logger.info("The model is in %s.", self._run.export)
            if self._run.metrics.exists():
                logger.warning("%s is of the earlier model; test again.", self._run.metrics)
