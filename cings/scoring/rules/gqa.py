"""GQA: one-word answers, matched exactly."""

from cings.data.predictions import Prediction
from cings.scoring.answers import exact_match
from cings.scoring.measure import Measure
from cings.scoring.rules.base import Counts, Figures, Rules, Totals


class Gqa(Rules):
    measures = (Measure("accuracy", "accuracy"),)

    def is_right(self, row: Prediction) -> bool:
        return row.prediction.strip().rstrip(".").lower() == row.answers[0]

    def count(self, row: Prediction) -> Counts:
        is_right = self.is_right(row)
        is_misread = not is_right and exact_match(row.prediction, row.answers)
        return {"rows": 1, "right": is_right, "unclear": bool(is_misread or row.is_empty)}

    def figures(self, totals: Totals) -> Figures:
        return {"accuracy": totals.percent("right", "rows"), "unclear_rows": totals["unclear"]}
