"""Shows answers in TensorBoard: a few of each validation's, and the attention probe's figures."""

import io
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from PIL import Image, ImageDraw, ImageOps
from torch.utils.tensorboard import SummaryWriter

from cings.batches.prompts import EvaluationBatch
from cings.data.images import LazyImage
from cings.data.predictions import Prediction
from cings.runs.folder import RunFolder
from cings.runtime.distributed import Rank
from cings.runtime.storage import write_bytes
from cings.scoring.tasks import RULES
from lightning_modules.base import BaseModule

_SAMPLES = 8
_CONTEXT_CHARACTERS = 600
_IMAGE_PIXELS, _FONT_PIXELS, _MARGIN_PIXELS = 384, 15, 8
_LINE_CHARACTERS, _LINES_PER_FIELD = 46, 5


class SampleGenerations(Callback):
    def __init__(self) -> None:
        self._samples: list[tuple[Prediction, LazyImage | None]] = []

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: EvaluationBatch,
        *_: Any,
    ) -> None:
        if isinstance(batch, EvaluationBatch):
            rows = zip(outputs, (prompt.image for prompt in batch.prompts), strict=True)
            self._samples += list(rows)[: _SAMPLES - len(self._samples)]

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        samples, self._samples = self._samples, []
        if trainer.sanity_checking:
            return
        # TensorBoard renders Markdown. Indented, the text stays text.
        text = "\n\n---\n\n".join(textwrap.indent(_describe(row), "    ") for row, _ in samples)
        cards = [_card(row, image) for row, image in samples if image]
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                writer, step = logger.experiment, trainer.global_step
                writer.add_text("val/samples", text, step)
                for number, card in enumerate(cards, start=1):
                    writer.add_image(f"images/{number}", np.array(card), step, dataformats="HWC")


def _fields(row: Prediction) -> dict[str, str]:
    context = textwrap.shorten(" ".join(row.context), _CONTEXT_CHARACTERS)
    asked = {"question": row.question, "context": context}
    answers = {"expected": " | ".join(row.answers), "answer": row.prediction}
    return {name: text for name, text in asked.items() if text} | answers


def _describe(row: Prediction) -> str:
    fields = ({"image": row.image} if row.image else {}) | _fields(row)
    return "\n".join(f"{name + ':':9} {text}" for name, text in fields.items())


def _card(row: Prediction, image: LazyImage) -> Image.Image:
    """The image, with the question and the answers beneath it."""
    text = "\n".join(
        textwrap.fill(f"{name}: {text}", _LINE_CHARACTERS, max_lines=_LINES_PER_FIELD)
        for name, text in _fields(row).items()
    )
    shown = ImageOps.contain(image.open(), (_IMAGE_PIXELS, _IMAGE_PIXELS))
    corner = (_MARGIN_PIXELS, shown.height + _MARGIN_PIXELS)
    *_, bottom = ImageDraw.Draw(shown).multiline_textbbox(corner, text, font_size=_FONT_PIXELS)
    card = Image.new("RGB", (_IMAGE_PIXELS, int(bottom) + _MARGIN_PIXELS), "white")
    card.paste(shown)
    ImageDraw.Draw(card).multiline_text(corner, text, "black", font_size=_FONT_PIXELS)
    return card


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
