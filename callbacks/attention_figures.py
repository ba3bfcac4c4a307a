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
from cings.runs.folder import RunFolder
from cings.runtime.ranks import Rank
from cings.runtime.storage import write_bytes
from cings.scoring.rules import RULES
from lightning_modules.base import BaseModule


class AttentionFigures(Callback):
    def __init__(self, run: RunFolder) -> None:
        self._run = run
        self._rows: list[Prediction] = []

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any
    ) -> None:
        self._rows += [row for row in outputs or () if row.task == "attention"]

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        rows = [row for share in Rank.of(trainer).gather(self._rows) for row in share]
        self._rows = []
        if rows and trainer.is_global_zero and not trainer.sanity_checking:
            for logger in trainer.loggers:
                if isinstance(logger, TensorBoardLogger):
                    _log(logger.experiment, "attention", rows, trainer.global_step)

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module = BaseModule.of(trainer)
        firsts = (row for result in module.results.values() for row in result.predictions[:1])
        is_probed = any(row.task == "attention" for row in firsts)
        if not (trainer.is_global_zero and is_probed):
            return
        with SummaryWriter(str(self._run.tensorboard)) as writer:
            for name, result in module.results.items():
                rows = result.predictions
                for number, png in enumerate(_log(writer, name, rows, step=0) if rows else []):
                    file = f"map-{number}.png" if number else "layers.png"
                    write_bytes(self._run.scored / name / file, png)


def _log(writer: SummaryWriter, group: str, rows: Sequence[Prediction], step: int) -> list[bytes]:
    from cings.reports.attention_maps import attention_plots  # matplotlib is slow to import

    rules, images = RULES["attention"], attention_plots(rows)
    scores = rules.score(rows)
    for measure in rules.measures:
        if scores[measure.key] is not None:
            writer.add_scalar(f"{group}/{measure.key}", scores[measure.key], step)
    for name, png in images.items():
        pixels = np.array(Image.open(io.BytesIO(png)).convert("RGB"))
        writer.add_image(f"{group}/{name}", pixels, step, dataformats="HWC")
    return list(images.values())
