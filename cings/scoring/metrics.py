"""Answer metrics in percent. `answers` holds, for each prediction, its acceptable answers."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor
from torchmetrics import Metric

from cings.scoring.answers import ROW_SCORES, contains


class _MeanOverRows(Metric):
    higher_is_better = True
    is_differentiable = False
    full_state_update = False
    _row_score: ClassVar[str]
    total: Tensor
    rows: Tensor

    def __init__(self, *, sync_on_compute: bool = True) -> None:
        super().__init__(sync_on_compute=sync_on_compute)
        self.add_state("total", torch.tensor(0.0), dist_reduce_fx="sum")
        self.add_state("rows", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, predictions: Sequence[str], answers: Sequence[Sequence[str]]) -> None:
        score = ROW_SCORES[self._row_score]
        self.total += sum(score(*row) for row in zip(predictions, answers, strict=True))
        self.rows += len(predictions)

    def compute(self) -> Tensor:
        return 100 * self.total / self.rows


class AnswerAccuracy(_MeanOverRows):
    """The share of predictions that contain a gold answer, both normalised."""

    _row_score = "accuracy"


class ExactMatch(_MeanOverRows):
    """The share of predictions that equal a gold answer, both normalised."""

    _row_score = "exact_match"


class TokenF1(_MeanOverRows):
    """The mean F1 between a prediction's words and those of its closest gold answer."""

    _row_score = "f1"


class MemorisationRatio(Metric):
    """original / (original + substituted): how often memory wins over an edited context.

    Each term counts the predictions that contain that answer. It is NaN if none contains either.
    """

    higher_is_better = False
    is_differentiable = False
    full_state_update = False
    original: Tensor
    substituted: Tensor

    def __init__(self, *, sync_on_compute: bool = True) -> None:
        super().__init__(sync_on_compute=sync_on_compute)
        self.add_state("original", torch.tensor(0.0), dist_reduce_fx="sum")
        self.add_state("substituted", torch.tensor(0.0), dist_reduce_fx="sum")

    def update(
        self,
        predictions: Sequence[str],
        answers: Sequence[Sequence[str]],
        original_answers: Sequence[Sequence[str]],
    ) -> None:
        for prediction, new, old in zip(predictions, answers, original_answers, strict=True):
            self.substituted += contains(prediction, new)
            self.original += contains(prediction, old)

    def compute(self) -> Tensor:
        return 100 * self.original / (self.original + self.substituted)
