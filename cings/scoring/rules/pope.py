"""POPE: is there such an object in the image? Yes is the positive class."""

import numpy as np

from cings.data.predictions import Prediction
from cings.scoring.measure import Measure
from cings.scoring.rules.base import Counts, Figures, Rules, Totals
from cings.scoring.rules.replies import leading_yes_or_no


class Pope(Rules):
    measures = (
        Measure("f1", "mean F1"),
        Measure("accuracy", "accuracy"),
        Measure("yes_rate", "yes rate", higher_is_better=None),
    )

    def is_right(self, row: Prediction) -> bool:
        return _official_reading(row.prediction) == row.answers[0]

    def count(self, row: Prediction) -> Counts:
        split, said = row.gold["split"], _official_reading(row.prediction)
        return {
            f"{split}:rows": 1,
            f"{split}:right": self.is_right(row),
            f"{split}:said_yes": said == "yes",
            f"{split}:is_yes": row.answers[0] == "yes",
            f"{split}:both_yes": said == row.answers[0] == "yes",
            "unclear": said != leading_yes_or_no(row.prediction),
        }

    def figures(self, totals: Totals) -> Figures:
        splits = totals.groups("rows")
        by_split: Figures = {}
        for split in splits:
            either = totals[f"{split}:said_yes"] + totals[f"{split}:is_yes"]
            by_split |= {
                f"{split}_f1": 200 * totals[f"{split}:both_yes"] / np.maximum(either, 1),
                f"{split}_accuracy": totals.percent(f"{split}:right", f"{split}:rows"),
                f"{split}_yes_rate": totals.percent(f"{split}:said_yes", f"{split}:rows"),
            }
        means = {
            measure.key: np.mean([by_split[f"{split}_{measure.key}"] for split in splits], axis=0)
            for measure in self.measures
        }
        return means | by_split | {"unclear_rows": totals["unclear"]}


def _official_reading(reply: str) -> str:
    """Anything but these three words in the first sentence is a yes: "NO" too, and silence."""
    words = reply.partition(".")[0].replace(",", "").split(" ")
    return "no" if {"No", "no", "not"}.intersection(words) else "yes"
