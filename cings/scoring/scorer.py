"""Scores a dataset's answers by its own rules, with whatever reader, tagger or judge they need."""

import json
import logging
from collections.abc import Callable, Sequence

import torch

from cings.data.images import LazyImage
from cings.data.predictions import Prediction
from cings.errors import CingsError
from cings.judge.client import Judge
from cings.judge.options import JudgeOptions
from cings.models.repository import Repository
from cings.scoring.options import ScoringOptions
from cings.scoring.own_metrics import OwnMetrics
from cings.scoring.rules import QUESTIONS, rules_of
from cings.scoring.rules.base import Tools
from cings.scoring.scores import Scores
from cings.scoring.span_reader import SpanReader

logger = logging.getLogger("cings")

Images = Callable[[str], LazyImage]


class Scorer:
    def __init__(
        self, options: ScoringOptions, judge: JudgeOptions, allow_pickle: bool = False
    ) -> None:
        self._options = options
        self._judge = Judge(judge) if judge.is_wanted else None
        self._allow_pickle = allow_pickle
        self._own_metrics = OwnMetrics(options.metrics)
        self._reader: SpanReader | None = None

    def prepare(self, rows: Sequence[Prediction], images: Images) -> None:
        """Load what the rows will need, so that nothing is found missing after hours of work."""
        rules_of(rows).check(rows, Tools(self._options, self._judge, images))
        if self._options.metrics and rules_of(rows) is not QUESTIONS:
            logger.warning("%s has rules of its own, and is scored by them alone.", rows[0].task)
        if any(row.disambiguations for row in rows) and not self._reader:
            self._reader = SpanReader(
                Repository(self._options.reader, allow_pickle=self._allow_pickle)
            )

    def __call__(
        self, rows: Sequence[Prediction], images: Images, device: torch.device
    ) -> tuple[list[Prediction], Scores]:
        """The rows with all that was found in them, and their scores."""
        if (task := rules_of(rows)) is QUESTIONS:
            rows = list(map(self._own_metrics.measured, rows))
            if not (self._reader and any(row.disambiguations for row in rows)):
                return rows, task.score(rows)
            rows = self._reader.annotated(rows, device)
            return rows, task.score(rows) | {"reader": self._options.reader}

        examined = task.examined(rows, Tools(self._options, self._judge, images))
        usage = self._judge.take_usage() if self._judge else {}
        is_dry_run = "calls_needed" in usage
        scored = list(rows) if is_dry_run and task.needs_judge else examined
        scores = task.score(scored)
        if self._judge and (task.needs_judge or any(usage.values())):
            logger.info("The judge for %s: %s", rows[0].task, json.dumps(usage))
            scores["judge"] = {"model": self._judge.options.model, **usage}
        if task.needs_judge and scores["score"] is None and task.score(rows)["score"] is not None:
            raise CingsError("This judge gave no usable reply, so the earlier verdicts stay.")
        if failed := scores.get("judge_failed_rows"):
            logger.warning(
                "On %d rows a reply of the judge was unusable, and is in no score.",
                failed,
            )
        return scored, scores
