"""Makes the run folder ready, once the data and the weights are known to be good."""

from lightning.pytorch import Callback, LightningModule, Trainer

from cings.protocols import model_of
from cings.runs.checkpoint import Checkpoint
from cings.runs.folder import RunFolder
from cings.storage import remove, write_text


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
