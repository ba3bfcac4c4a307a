"""Makes the run folder ready, once the data and the weights are known to be good."""

from pathlib import Path

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from cings.runs.folder import RunFolder
from cings.runtime.storage import remove, write_text
from lightning_modules.base import BaseModule


class RunStart(Callback):
    """A run that continues from one of this folder's own checkpoints keeps its results."""

    def __init__(self, run: RunFolder, config: str, overwrite: bool) -> None:
        self._run = run
        self._config = config
        self._overwrite = overwrite
        # Listed now, because this run's own file will soon stand among them.
        self._earlier_curves = list(run.tensorboard.glob("events.out.tfevents.*"))

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.fast_dev_run:  # type: ignore[attr-defined]
            return
        path = trainer.ckpt_path
        continuing = self._run.checkpoints.holds(Path(path)) if path else trainer.global_step > 0
        if not continuing:
            self._run.refuse_if_source(BaseModule.of(trainer).pretrained)
        if not (continuing or self._overwrite):
            self._run.refuse_if_used()
        trainer.strategy.barrier()
        if trainer.is_global_zero:
            self._run.remove_drafts()
            if not continuing:
                self._run.clear()
                for path in self._earlier_curves:
                    remove(path)
            if self._config:
                write_text(self._run.config, self._config)
        trainer.strategy.barrier()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Hide what a killed run logged after its last checkpoint.

        The logger's own `purge_step` would do so even for a run that is then refused.
        """
        restart = Event(session_log=SessionLog(status=SessionLog.START))
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger) and trainer.is_global_zero:
                logger.experiment._get_file_writer().add_event(
                    restart, step=trainer.global_step + 1
                )
