"""The figures of `test`, as torchmetrics. `answers` holds each prediction's acceptable answers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
import torchmetrics
from torch import Tensor

from cings.data.prediction_files import rows_of
from cings.data.predictions import MatchRule, Prediction, Support
from cings.judge.options import JudgeOptions
from cings.scoring.options import ScoringOptions
from cings.scoring.questions import QUESTIONS
from cings.scoring.rules import Totals
from cings.scoring.scorer import Scorer

_COUNTS = tuple(QUESTIONS.count(Prediction("", "")))


class _Figure(torchmetrics.Metric):
    higher_is_better = True
    is_differentiable = False
    full_state_update = False
    _key: ClassVar[str]
    totals: Tensor

    def __init__(self, *, rule: MatchRule = "strict", sync_on_compute: bool = True) -> None:
        super().__init__(sync_on_compute=sync_on_compute)
        self._rule = rule
        self.add_state("totals", torch.zeros(len(_COUNTS)), dist_reduce_fx="sum")

    def update(self, predictions: Sequence[str], answers: Sequence[Sequence[str]]) -> None:
        self._add(predictions, answers)

    def compute(self) -> Tensor:
        with np.errstate(invalid="ignore"):  # Other figures than this one may be undefined.
            return QUESTIONS.figures(Totals(zip(_COUNTS, self.totals, strict=True)))[self._key]

    def _add(self, *columns: Sequence[Any]) -> None:
        said = (Prediction("", *fields) for fields in zip(*columns, strict=True))
        rows = (QUESTIONS.count(replace(row, rule=self._rule)) for row in said)
        table = self.totals.new_tensor([[float(row[key]) for key in _COUNTS] for row in rows])
        self.totals += table.sum(dim=0)


class AnswerAccuracy(_Figure):
    """The percentage of predictions that contain a gold answer, both normalised."""

    _key = "accuracy"


class ExactMatch(_Figure):
    """The percentage of predictions that equal a gold answer, both normalised."""

    _key = "exact_match"


class TokenF1(_Figure):
    """The mean F1 between a prediction's words and those of its closest gold answer."""

    _key = "f1"


class MemorisationRatio(_Figure):
    """original / (original + substituted): how often memory wins over an edited context.

    Each term counts the predictions that contain that answer, among the rows that have original
    answers. It is NaN if none contains either.
    """

    higher_is_better = False
    _key = "memorisation_ratio"

    def update(  # type: ignore[override]
        self,
        predictions: Sequence[str],
        answers: Sequence[Sequence[str]],
        original_answers: Sequence[Sequence[str]],
    ) -> None:
        self._add(predictions, answers, original_answers)


class UnsupportedRate(torchmetrics.Metric):
    """The percentage of answers, refusals aside, that their passages do not support.

    Args:
        checker: A checker's name or folder, or `judge`.
        judge: The judge, for that.
        refusals: Phrases that make an answer a refusal, beside the usual English ones.
    """

    higher_is_better = False
    is_differentiable = False
    full_state_update = False
    totals: Tensor

    def __init__(
        self,
        checker: str = ScoringOptions.checker,
        *,
        judge: JudgeOptions | None = None,
        refusals: Sequence[str] = (),
        sync_on_compute: bool = True,
    ) -> None:
        super().__init__(sync_on_compute=sync_on_compute)
        options = ScoringOptions(faithfulness=True, checker=checker, refusals=list(refusals))
        self._scorer = Scorer(options, judge or JudgeOptions())
        self.add_state("totals", torch.zeros(2), dist_reduce_fx="sum")

    def update(
        self,
        predictions: Sequence[str],
        contexts: Sequence[str | Sequence[str]],
        questions: Sequence[str] | None = None,
    ) -> None:
        for found in self.check(predictions, contexts, questions):
            if found.has_claims:
                self.totals += self.totals.new_tensor([not found.supported, 1])

    def compute(self) -> Tensor:
        return 100 * self.totals[0] / self.totals[1]

    def check(
        self,
        predictions: Sequence[str],
        contexts: Sequence[str | Sequence[str]],
        questions: Sequence[str] | None = None,
    ) -> list[Support]:
        """Each answer's `support`, `supported`, `sentences` and `spans`, without counting it."""
        rows = rows_of(predictions, contexts, questions)
        return [row.support for row in self._scorer.checked(rows, str(self.device)) if row.support]
