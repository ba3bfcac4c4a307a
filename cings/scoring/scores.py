"""An entry of `metrics.json`."""

from collections.abc import Mapping
from enum import StrEnum
from statistics import fmean
from typing import Any

Scores = dict[str, Any]

# The harness's metrics that are shares of rows, in order of preference.
HARNESS_SHARES = ("acc_norm", "acc", "exact_match")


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
    """Not so for a perplexity, say."""
    return "metric" not in entry or entry["metric"] in HARNESS_SHARES


def average_of(entries: Mapping[str, Scores]) -> Scores:
    """Each dataset's headline score counts once, whatever its size, as in the paper's tables."""
    return {
        "score": fmean(entry["score"] for entry in entries.values()),
        "rows": sum(entry["rows"] for entry in entries.values()),
        "of": list(entries),
    }
