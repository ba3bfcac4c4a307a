"""Writes answers as they come, picks up where an earlier run stopped, and scores them."""

import logging
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from cings.models.source import file_stamp
from cings.predictions import Prediction
from cings.protocols import data_of, model_of
from cings.runs.answer_folder import AnswerFolder
from cings.runs.checkpoint import MANIFEST
from cings.runs.folder import RunFolder
from cings.scoring.accuracy import Scores, score_answers
from cings.storage import write_text

logger = logging.getLogger("cings")

_TOLERABLE_EMPTY_SHARE = 0.1


class AnswerWriter(Callback):
    """After a complete `test`, `scores` holds the dataset's entry of `metrics.json`."""

    def __init__(self, run: RunFolder, config: str, overwrite: bool) -> None:
        self._run = run
        self._config = config
        self._overwrite = overwrite
        self.scores: dict[str, Scores] = {}

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        data = data_of(trainer)
        parent = self._run.scored if stage == "test" else self._run.predicted
        self._folder = AnswerFolder(parent / data.evaluation.name)
        self._settings = {
            **model_of(trainer).answer_settings,
            "checkpoint": trainer.ckpt_path and file_stamp(Path(trainer.ckpt_path, MANIFEST)),
            "prompts": data.evaluation.digest,
        }
        if not self._overwrite:
            self._folder.refuse_if_different(self._settings)
            if answered := self._folder.answered():
                logger.info("%d rows are already answered in %s.", len(answered), self._folder.root)
                data.skip_answered(answered.keys())

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.strategy.barrier()
        if trainer.is_global_zero:
            if self._overwrite and trainer.testing:
                self._run.set_scores(self._folder.root.name, None)
            self._folder.start(self._settings, afresh=self._overwrite)
            write_text(self._folder.config, self._config)
        trainer.strategy.barrier()

    def on_test_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any
    ) -> None:
        if outputs:
            self._folder.append(outputs, trainer.global_rank)

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.strategy.barrier()
        if not trainer.is_global_zero:
            return
        evaluation = data_of(trainer).evaluation
        rows = self._folder.finish([prompt.example.id for prompt in evaluation.prompts])
        if rows is None:
            logger.warning("Some rows are unanswered. Run again, without a batch limit, to finish.")
            return
        logger.info("The answers are in %s.", self._folder.predictions)
        if trainer.testing:
            self.scores[evaluation.name] = score_answers(rows) | _caveats(rows)
            self.scores[evaluation.name]["dropped_rows"] = evaluation.dropped_rows
            self._run.set_scores(evaluation.name, self.scores[evaluation.name])
        if sum(row.is_empty for row in rows if row.context) > _TOLERABLE_EMPTY_SHARE * len(rows):
            logger.warning(
                "Many answers are empty. If the model was not trained on this layout, ask it the "
                "ordinary way too: --data.context_side input --data.answer_marker ''"
            )

    def on_predict_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.on_test_start(trainer, pl_module)

    def on_predict_batch_end(self, *arguments: Any) -> None:
        self.on_test_batch_end(*arguments)

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.on_test_end(trainer, pl_module)


def _caveats(rows: list[Prediction]) -> Scores:
    return {
        "cut_rows": sum(row.context_cut for row in rows),
        "unfinished_rows": sum(row.unfinished for row in rows),
        "empty_rows": sum(row.is_empty for row in rows),
    }
