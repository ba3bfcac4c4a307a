"""The `accuracy` task: every figure that is reported for question answering."""

import math
from collections.abc import Sequence
from statistics import fmean

import torch
from torchmetrics import Metric

from cings.predictions import Prediction
from cings.scoring.metrics import AnswerAccuracy, ExactMatch, MemorisationRatio, TokenF1

Scores = dict[str, float | None]


def score_answers(rows: Sequence[Prediction]) -> Scores:
    said, gold = [row.prediction for row in rows], [row.answers for row in rows]
    accuracy = _measure(AnswerAccuracy, said, gold)
    scores: Scores = {
        "score": accuracy,
        "rows": len(rows),
        "accuracy": accuracy,
        "exact_match": _measure(ExactMatch, said, gold),
        "f1": _measure(TokenF1, said, gold),
        # Containment rewards rambling, so the length belongs beside it.
        "answer_words": fmean(len(text.split()) for text in said),
    }
    if conflicts := [row for row in rows if row.original_answers]:
        said, gold = [row.prediction for row in conflicts], [row.answers for row in conflicts]
        original = [row.original_answers for row in conflicts]
        scores["original_accuracy"] = _measure(AnswerAccuracy, said, original)
        scores["memorisation_ratio"] = _measure(MemorisationRatio, said, gold, original)
    return scores


def _measure(kind: type[Metric], *columns: Sequence[object]) -> float | None:
    metric = kind(sync_on_compute=False).set_dtype(torch.float64)
    metric.update(*columns)
    value = float(metric.compute())
    return None if math.isnan(value) else value
