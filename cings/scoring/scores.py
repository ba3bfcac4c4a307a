"""An entry of `metrics.json`, the measures in it, and their paired bootstrap intervals."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

Scores = dict[str, Any]

# The paper speaks of normalised accuracy for all but ARC-Easy, but three more tasks have none.
PAPER_TASKS = {
    "openbookqa": "acc_norm",
    "piqa": "acc_norm",
    "social_iqa": "acc",
    "winogrande": "acc",
    "hellaswag": "acc_norm",
    "lambada_openai": "acc",
    "arc_challenge": "acc_norm",
    "arc_easy": "acc",
}
# The harness's metrics that are shares of rows, in order of preference.
HARNESS_SHARES = ("acc_norm", "acc", "exact_match")

RESAMPLES = 10_000
CONFIDENCE = 95
_RESAMPLES_AT_ONCE = 500

Floats = NDArray[np.float64]


class Condition(StrEnum):
    """What an audit shows with a question, in the order of its page."""

    GOLD = "gold"
    DISTRACTORS = "distractors"
    MISSING = "missing"
    SWAPPED = "swapped"
    NONE = "none"


def condition_of(entry: Scores) -> Condition | None:
    return Condition(entry["audit"]["condition"]) if "audit" in entry else None


def main_measure(entry: Scores) -> str:
    """For plain questions. Only where the answers are mostly long is there a ROUGE-L."""
    return "rouge_l" if "rouge_l" in entry else "accuracy"


def is_percentage(entry: Scores) -> bool:
    """Whether the entry's score is a percentage, which a perplexity is not."""
    return "metric" not in entry or entry["metric"] in HARNESS_SHARES


def average_of(entries: Mapping[str, Scores]) -> Scores:
    """Each dataset's headline score counts once, whatever its size, as in the paper's tables."""
    return {
        "score": fmean(entry["score"] for entry in entries.values()),
        "rows": sum(entry["rows"] for entry in entries.values()),
        "of": list(entries),
    }


@dataclass(frozen=True)
class Difference:
    difference: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


def resampled_means(rows: Floats, seed: int) -> Floats:
    """From [rows, columns] to [RESAMPLES, columns]."""
    # Drawing rows with replacement is drawing how often each distinct row occurs, and few differ.
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    generator = np.random.default_rng(seed)
    sums = [
        generator.multinomial(len(rows), counts / len(rows), _RESAMPLES_AT_ONCE) @ distinct
        for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE)
    ]
    return np.concatenate(sums) / len(rows)


def difference_of(observed: Floats, resampled: Floats) -> Difference | None:
    if np.isnan(observed) or np.isnan(resampled).all():
        return None
    tail = (100 - CONFIDENCE) / 2
    low, high = np.nanpercentile(resampled, [tail, 100 - tail])
    return Difference(float(observed), float(low), float(high))


@dataclass(frozen=True)
class Measure:
    """`higher_is_better` is None for a figure that only describes. `top` is its scale's end."""

    key: str
    label: str
    higher_is_better: bool | None = True
    top: float = 100

    def verdict(self, difference: Difference | None) -> str:
        if difference is None or not difference.excludes_zero:
            return "unclear"
        if self.higher_is_better is None:
            return "higher" if difference.difference > 0 else "lower"
        return "better" if (difference.difference > 0) == self.higher_is_better else "worse"
