"""ScienceQA, with replies read as by LLaVA's script."""

import re

import numpy as np

from cings.data.predictions import Prediction
from cings.scoring.measure import Measure
from cings.scoring.rules.base import Counts, Figures, Rules, Totals

_LETTER = re.compile(r"([A-E])(?:\Z|\. )")
_SENTENCE = re.compile(r"The answer is ([A-Z]).")


class ScienceQa(Rules):
    measures = (Measure("image_accuracy", "with an image"), Measure("accuracy", "all"))

    def unit(self, row: Prediction) -> str:
        return row.id

    def part(self, row: Prediction) -> str:
        return "image" if row.gold["has_image"] else "text"

    def is_right(self, row: Prediction) -> bool:
        return _letter(row.prediction) == row.answers[0]

    def count(self, row: Prediction) -> Counts:
        part, is_unclear = self.part(row), _letter(row.prediction) is None
        return {f"{part}:rows": 1, f"{part}:right": self.is_right(row), "unclear": is_unclear}

    def figures(self, totals: Totals) -> Figures:
        right, rows = (
            totals[f"image:{what}"] + totals[f"text:{what}"] for what in ("right", "rows")
        )
        return {
            "image_accuracy": totals.percent("image:right", "image:rows"),
            # Without the text questions, this would pass for the score on the whole test set.
            "accuracy": 100 * right / rows if "text:rows" in totals else np.nan,
            "image_rows": totals["image:rows"],
            "unclear_rows": totals["unclear"],
        }


def _letter(reply: str) -> str | None:
    if opening := _LETTER.match(reply):
        return opening[1]
    stated = _SENTENCE.findall(reply)
    return stated[0] if len(stated) == 1 else None
