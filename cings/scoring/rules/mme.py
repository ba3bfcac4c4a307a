"""MME: two yes-or-no questions for each image, in fourteen subtasks of 200 points."""

import numpy as np

from cings.data.predictions import Prediction
from cings.data.readers.vlm_benchmarks.mme import COGNITION, PERCEPTION
from cings.scoring.examiner import Rows
from cings.scoring.measure import Measure
from cings.scoring.rules.base import Counts, Figures, Rules, Totals
from cings.scoring.rules.replies import leading_yes_or_no


class Mme(Rules):
    measures = (
        Measure("perception", "perception", top=200 * len(PERCEPTION)),
        Measure("cognition", "cognition", top=200 * len(COGNITION)),
        Measure("accuracy", "accuracy"),
    )

    def unit(self, row: Prediction) -> str:
        return row.gold["pair"]

    def part(self, row: Prediction) -> str:
        return "cognition" if row.gold["subtask"] in COGNITION else "perception"

    def is_whole(self, unit: Rows) -> bool:
        return len(unit) == 2

    def is_right(self, row: Prediction) -> bool:
        return _official_reading(row.prediction) == row.answers[0]

    def count(self, row: Prediction) -> Counts:
        subtask, said = row.gold["subtask"], _official_reading(row.prediction)
        return {
            "rows": 1,
            "right": self.is_right(row),
            f"{subtask}:rows": 1,
            f"{subtask}:right": self.is_right(row),
            "unclear": said is None or said != leading_yes_or_no(row.prediction),
        }

    def count_unit(self, rows: Rows) -> Counts:
        subtask = rows[0].gold["subtask"]
        if not self.is_whole(rows):
            return {"unpaired": len(rows)}
        return {f"{subtask}:pairs": 1, f"{subtask}:both": all(map(self.is_right, rows))}

    def figures(self, totals: Totals) -> Figures:
        """A sum is undefined unless all its subtasks are there."""
        subtasks = {
            name: totals.percent(f"{name}:right", f"{name}:rows")
            + totals.percent(f"{name}:both", f"{name}:pairs")
            for name in totals.groups("rows")
        }
        return {
            "perception": sum(subtasks.get(name, np.nan) for name in PERCEPTION),
            "cognition": sum(subtasks.get(name, np.nan) for name in COGNITION),
            "accuracy": totals.percent("right", "rows"),
            **subtasks,
            "unclear_rows": totals["unclear"],
            "unpaired_rows": totals["unpaired"],
        }


def _official_reading(reply: str) -> str | None:
    """It looks within four characters, so "Not sure" and "Snow" are both a no."""
    return next((word for word in ("yes", "no") if word in reply.lower()[:4]), None)
