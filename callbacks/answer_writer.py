"""Writes answers as they come, picks up where an earlier run stopped, and scores them."""

import logging
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from cings.batches.packing import EvaluationBatch, EvaluationSet
from cings.data.predictions import Prediction
from cings.judge.options import JudgeOptions
from cings.probe.opening import wider_sink
from cings.protocols import data_of, model_of
from cings.reports.results import store_results
from cings.runs.answer_folder import AnswerFolder
from cings.runs.checkpoint import MANIFEST
from cings.runs.folder import RunFolder
from cings.runtime.storage import file_stamp, write_text
from cings.scoring.options import ScoringOptions
from cings.scoring.scorer import Images, Scorer
from cings.scoring.scores import Scores, average_of

logger = logging.getLogger("cings")

_TOLERABLE_EMPTY_SHARE = 0.1


class AnswerWriter(Callback):
    """After `test`, `scores` holds the entries of `metrics.json` that it completed."""

    def __init__(
        self,
        run: RunFolder,
        config: str,
        overwrite: bool,
        scoring: ScoringOptions,
        judge: JudgeOptions,
    ) -> None:
        self._run = run
        self._config = config
        self._overwrite = overwrite
        self._scoring = scoring
        self._judge = judge
        self.scores: dict[str, Scores] = {}

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        data = data_of(trainer)
        parent = self._run.scored if stage == "test" else self._run.predicted
        self._folders = {one.name: AnswerFolder(parent / one.name) for one in data.evaluations}
        self._settings = {one.name: _settings(trainer, one) for one in data.evaluations}
        for name, folder in () if self._overwrite else self._folders.items():
            folder.refuse_if_different(self._settings[name])
            if answered := folder.answered():
                logger.info("%d rows are already answered in %s.", len(answered), folder.root)
                data.skip_answered(name, answered.keys())
        if stage == "test" and trainer.is_global_zero:
            self._scorer = Scorer(self._scoring, self._judge, model_of(trainer).source.allow_pickle)
            # The probe's answers are scored by its own rules, which need nothing loaded.
            for one in (one for one in data.evaluations if not self._settings[one.name]["probe"]):
                blanks = [Prediction.of(prompt.example, "", False, False) for prompt in one.prompts]
                self._scorer.prepare(blanks, _images(one))

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.strategy.barrier()
        for name, folder in self._folders.items() if trainer.is_global_zero else ():
            if self._overwrite and trainer.testing:
                self._run.set_scores(name, None)
            folder.start(self._settings[name], afresh=self._overwrite)
            write_text(folder.config, self._config)
        shortfall = data_of(trainer).shortfall
        if trainer.is_global_zero and trainer.testing and shortfall is not None:
            self._run.set_shortfall(shortfall)
        trainer.strategy.barrier()

    def on_test_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: EvaluationBatch,
        *_: Any,
    ) -> None:
        if outputs:
            self._folders[batch.dataset].append(outputs, trainer.global_rank)

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.strategy.barrier()
        if not trainer.is_global_zero:
            return
        data = data_of(trainer)
        # All the answers are saved before any is scored, since a judge may fail.
        for evaluation, rows in [(one, self._finish(one)) for one in data.evaluations]:
            if rows and trainer.testing:
                self._score(evaluation, rows, trainer.strategy.root_device)
        if data.average_name and len(self.scores) == len(data.evaluations):
            self.scores[data.average_name] = average_of(self.scores)
            self._run.set_scores(data.average_name, self.scores[data.average_name])

    def on_predict_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.on_test_start(trainer, pl_module)

    def on_predict_batch_end(self, *arguments: Any) -> None:
        self.on_test_batch_end(*arguments)

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.on_test_end(trainer, pl_module)

    def _finish(self, evaluation: EvaluationSet) -> list[Prediction] | None:
        name, folder = evaluation.name, self._folders[evaluation.name]
        rows = folder.complete([prompt.example.id for prompt in evaluation.prompts])
        if rows is None:
            logger.warning("Some rows of %s are unanswered. Run again without a batch limit.", name)
            return None
        folder.finish(rows)
        logger.info("The answers are in %s.", folder.predictions)
        if sum(row.is_empty for row in rows if row.context) > _TOLERABLE_EMPTY_SHARE * len(rows):
            logger.warning(
                "Many answers are empty. If the model was not trained on this layout, ask it the "
                "ordinary way too: --data.context_side input --data.answer_marker ''"
            )
        if tokens := wider_sink(rows):
            logger.warning(
                "The template's opening takes more attention than the sinks, and counts as "
                "`other`, which can hide the context. To keep it apart: --model.sink_tokens %d",
                tokens,
            )
        return rows

    def _score(
        self, evaluation: EvaluationSet, rows: list[Prediction], device: torch.device
    ) -> None:
        rows, scores = self._scorer(rows, _images(evaluation), device)
        scores["dropped_rows"] = evaluation.dropped_rows
        self.scores[evaluation.name] = store_results(self._run, evaluation.name, rows, scores)
        if scores.get("unjudged_rows"):
            logger.warning("%s awaits a judge. Run this again with --judge.model.", evaluation.name)


def _settings(trainer: Trainer, evaluation: EvaluationSet) -> dict[str, object]:
    """All that the answers depend on. A key that older manifests lack is None by default."""
    settings = model_of(trainer).answer_settings
    return {
        "probe": None,
        **settings,
        "checkpoint": trainer.ckpt_path and file_stamp(Path(trainer.ckpt_path, MANIFEST)),
        "max_new_tokens": evaluation.limits.answer,
        "prompts": evaluation.digest,
        "passages": None if settings["decoder"] == "greedy" else evaluation.uncut_digest,
    }


def _images(evaluation: EvaluationSet) -> Images:
    return {one.example.image: one.image for one in evaluation.prompts if one.image}.__getitem__
