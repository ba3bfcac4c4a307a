"""Tells a gain from what any run gets by refusing more."""

from collections.abc import Mapping, Sequence

import numpy as np

from cings.data.predictions import Prediction
from cings.scoring.bootstrap import difference_of, resampled_means
from cings.scoring.refusals import refuses

Answers = Mapping[str, Sequence[Prediction]]  # by run, the baseline first, with rows in one order

_ALWAYS_HELPED = ("correct_refusals", "unsupported_rate", "citation_recall", "citation_precision")
_LARGE_RISE = 0.1  # which counts even on too few rows to be clear


def helped_by_refusing(rows: Sequence[Prediction]) -> tuple[str, ...]:
    """The measures that it can improve."""
    has_unanswerable = not all(row.answerable for row in rows)
    return (*_ALWAYS_HELPED, *(("accuracy", "exact_match", "f1") if has_unanswerable else ()))


def refusing_more(answers: Answers, others: Sequence[Answers]) -> set[str]:
    """The runs that refuse more answerable questions than the baseline.

    For a dataset with no such question, the others tell. If none does, every run may.
    """
    baseline, *runs = answers
    if not any(row.support or not row.answerable for row in answers[baseline]):
        return set()

    def rises(run: str, datasets: Sequence[Answers]) -> list[bool]:
        shared = (one for one in datasets if {baseline, run} <= one.keys())
        pairs = (list(zip(one[baseline], one[run], strict=True)) for one in shared)
        answerable = ([pair for pair in own if pair[0].answerable] for own in pairs)
        return [_has_risen(own) for own in answerable if own]

    return {run for run in runs if any(rises(run, [answers]) or rises(run, others) or [True])}


def _has_risen(pairs: Sequence[tuple[Prediction, Prediction]]) -> bool:
    changes = np.array([[refuses(after) - refuses(before)] for before, after in pairs], float)
    found = difference_of(changes.mean(), resampled_means(changes, seed=0))
    return bool(found and (found.low > 0 or found.difference >= _LARGE_RISE))
