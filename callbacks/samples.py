"""Shows a few of each validation's answers in TensorBoard."""

import textwrap
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger

from cings.predictions import Prediction

_SAMPLES = 8
_CONTEXT_CHARACTERS = 600


class SampleGenerations(Callback):
    def __init__(self) -> None:
        self._samples: list[Prediction] = []

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any
    ) -> None:
        self._samples += outputs[: _SAMPLES - len(self._samples)]

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        samples, self._samples = self._samples, []
        if trainer.sanity_checking:
            return
        # TensorBoard renders Markdown. Indented, the text stays text.
        text = "\n\n---\n\n".join(textwrap.indent(_describe(row), "    ") for row in samples)
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                logger.experiment.add_text("val/samples", text, trainer.global_step)


def _describe(row: Prediction) -> str:
    context = textwrap.shorten(" ".join(row.context), _CONTEXT_CHARACTERS)
    return (
        f"question: {row.question}\ncontext:  {context}\n"
        f"expected: {' | '.join(row.answers)}\nanswer:   {row.prediction}"
    )
