"""The figures of `test`, as torchmetrics. `answers` holds each prediction's acceptable answers."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
import torchmetrics
from torch import Tensor

from cings.data.predictions import Prediction
from cings.scoring.rules import QUESTIONS
from cings.scoring.rules.base import Totals

_COUNTS = tuple(QUESTIONS.count(Prediction("", "")))


class _Figure(torchmetrics.Metric):
    higher_is_better = True
    is_differentiable = False
    full_state_update = False
    _key: ClassVar[str]
    totals: Tensor

    def __init__(self, *, sync_on_compute: bool = True) -> None:
        super().__init__(sync_on_compute=sync_on_compute)
        self.add_state("totals", torch.zeros(len(_COUNTS)), dist_reduce_fx="sum")

    def update(self, predictions: Sequence[str], answers: Sequence[Sequence[str]]) -> None:
        self._add(predictions, answers)

    def compute(self) -> Tensor:
        return QUESTIONS.figures(Totals(zip(_COUNTS, self.totals, strict=True)))[self._key]

    def _add(self, *columns: Sequence[Any]) -> None:
        rows = (QUESTIONS.count(Prediction("", *fields)) for fields in zip(*columns, strict=True))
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
