"""Makes the run folder ready, once the data and the weights are known to be good."""

from lightning.pytorch import Callback, LightningModule, Trainer

from cings.runs.folder import RunFolder
from cings.storage import remove, write_text


class RunStart(Callback):
    def __init__(self, run: RunFolder, config: str, continuing: bool) -> None:
        self._run = run
        self._config = config
        self._continuing = continuing
        # Listed now, because this run's own file will soon stand among them.
        self._earlier_curves = list(run.tensorboard.glob("events.out.tfevents.*"))

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.is_global_zero:
            return
        if not self._continuing:
            self._run.clear()
            for path in self._earlier_curves:
                remove(path)
        write_text(self._run.config, self._config)
