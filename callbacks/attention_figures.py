"""Puts the attention probe's figures and maps into TensorBoard, from `test` or during training."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from PIL import Image
from torch.utils.tensorboard import SummaryWriter

from cings.data.predictions import Prediction
from cings.protocols import data_of, model_of
from cings.runs.answer_folder import AnswerFolder
from cings.runs.folder import RunFolder
from cings.runtime.shards import from_every_process
from cings.runtime.storage import write_bytes
from cings.scoring.rules import RULES


class AttentionFigures(Callback):
    def __init__(self, run: RunFolder) -> None:
        self._run = run
        self._rows: list[Prediction] = []

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any
    ) -> None:
        self._rows += [row for row in outputs if row.task == "attention"]

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        rows = [row for share in from_every_process(self._rows) for row in share]
        self._rows = []
        if rows and trainer.is_global_zero and not trainer.sanity_checking:
            for logger in trainer.loggers:
                if isinstance(logger, TensorBoardLogger):
                    _log(logger.experiment, "attention", rows, trainer.global_step)

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not (trainer.is_global_zero and model_of(trainer).answer_settings.get("probe")):
            return
        with SummaryWriter(str(self._run.tensorboard)) as writer:
            for dataset in data_of(trainer).evaluations:
                folder = AnswerFolder(self._run.scored / dataset.name)
                rows = folder.complete([prompt.example.id for prompt in dataset.prompts])
                images = _log(writer, dataset.name, rows, step=0) if rows else []
                for number, png in enumerate(images):
                    write_bytes(
                        folder.root / (f"map-{number}.png" if number else "layers.png"), png
                    )


def _log(writer: SummaryWriter, group: str, rows: Sequence[Prediction], step: int) -> list[bytes]:
    from cings.reports.attention_maps import attention_plots  # matplotlib is slow to import

    task, images = RULES["attention"], attention_plots(rows)
    scores = task.score(rows)
    for measure in task.measures:
        if scores[measure.key] is not None:
            writer.add_scalar(f"{group}/{measure.key}", scores[measure.key], step)
    for name, png in images.items():
        pixels = np.array(Image.open(io.BytesIO(png)).convert("RGB"))
        writer.add_image(f"{group}/{name}", pixels, step, dataformats="HWC")
    return list(images.values())
