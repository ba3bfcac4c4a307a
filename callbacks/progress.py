"""Lightning's progress bar, with shorter names."""

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import TQDMProgressBar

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
