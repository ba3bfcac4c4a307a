"""Makes the run folder ready, once the data and the weights are known to be good."""

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from cings.protocols import model_of
from cings.runs.checkpoint import Checkpoint
from cings.runs.folder import RunFolder
from cings.runtime.storage import remove, write_text


class RunStart(Callback):
    """`continuing` says that `checkpoint` is this folder's own, so that its results stay."""

    def __init__(
        self, run: RunFolder, config: str, checkpoint: Checkpoint | None, continuing: bool
    ) -> None:
        self._run = run
        self._config = config
        self._checkpoint = checkpoint
        self._continuing = continuing
        # Listed now, because this run's own file will soon stand among them.
        self._earlier_curves = list(run.tensorboard.glob("events.out.tfevents.*"))

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if self._checkpoint:
            now = model_of(trainer).record
            self._checkpoint.record.require_same_run(now, self._checkpoint.folder)

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero:
            self._run.remove_drafts()
            if not self._continuing:
                self._run.clear()
                for path in self._earlier_curves:
                    remove(path)
            write_text(self._run.config, self._config)
        trainer.strategy.barrier()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Hide what a killed run logged after its last checkpoint.

        The logger's own `purge_step` would do so even for a run that is then refused.
        """
        restart = Event(session_log=SessionLog(status=SessionLog.START))
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger) and trainer.is_global_zero:
                logger.experiment.file_writer.add_event(restart, step=trainer.global_step + 1)
