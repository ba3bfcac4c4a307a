"""Plain question answering, for rows that name no benchmark with rules of its own."""

import math
from statistics import fmean

from cings.data.predictions import Prediction
from cings.scoring.answers import ROW_SCORES, contains, token_f1
from cings.scoring.examiner import Rows
from cings.scoring.measure import Measure
from cings.scoring.refusals import is_refusal
from cings.scoring.rules.base import Counts, Figures, Rules, Totals
from cings.scoring.scores import Scores


class Questions(Rules):
    measures = (
        Measure("accuracy", "accuracy"),
        Measure("exact_match", "exact match"),
        Measure("f1", "F1"),
        Measure("d_f1", "D-F1"),
        Measure("memorisation_ratio", "memorisation ratio", higher_is_better=False),
        Measure("correct_refusals", "correct refusals"),
        Measure("false_refusals", "false refusals", higher_is_better=False),
    )

    def measures_of(self, rows: Rows) -> tuple[Measure, ...]:
        own = dict.fromkeys(key for row in rows for key in row.own_metrics)
        return (*self.measures, *(Measure(key, key.replace("_", " "), None) for key in own))

    def score(self, rows: Rows) -> Scores:
        figures = self._observed(rows)
        found = {key: float(value) for key, value in figures.items() if math.isfinite(value)}
        # On conflict data it is reported even if no answer contains either side's.
        ratio = {"memorisation_ratio": found.get("memorisation_ratio")}
        scores: Scores = {"score": found.get("d_f1", found["accuracy"]), "rows": len(rows), **found}
        scores |= {"rule": rows[0].rule} if rows[0].rule != "squad" else {}
        return scores | ratio if "original_accuracy" in found else scores

    def unit(self, row: Prediction) -> str:
        return row.id

    def is_right(self, row: Prediction) -> bool:
        return bool(row_scores(row)["accuracy"])

    def count(self, row: Prediction) -> Counts:
        shares = row_scores(row)
        refused = is_refusal(row.prediction) and not (row.answerable and shares["exact_match"])
        return {
            **shares,
            **{f"{key}:own": share for key, share in row.own_metrics.items()},
            **{f"{key}:rows": 1 for key in row.own_metrics},
            "rows": 1,
            "words": len(row.prediction.split()),
            "conflicts": bool(row.original_answers),
            "read": _was_read(row),
            "d_f1": _was_read(row) and _disambiguated_f1(row),
            "original": contains(row.prediction, row.original_answers, row.rule),
            "substituted": bool(row.original_answers) and shares["accuracy"],
            "unanswerable": not row.answerable,
            "rightly_refused": refused and not row.answerable,
            "wrongly_refused": refused and row.answerable,
        }

    def figures(self, totals: Totals) -> Figures:
        ratio = 100 * totals["original"] / (totals["original"] + totals["substituted"])
        right, wrong = totals["rightly_refused"], totals["wrongly_refused"]
        # Refusals are reported together, and only beside questions that call for one.
        percent = 100 * totals["unanswerable"] / totals["unanswerable"]
        return {
            **{key: totals.percent(key, "rows") for key in ROW_SCORES},
            "d_f1": totals.percent("d_f1", "read"),
            # Containment rewards rambling, so the length belongs beside it.
            "answer_words": totals["words"] / totals["rows"],
            "original_accuracy": totals.percent("original", "conflicts"),
            "memorisation_ratio": ratio,
            "refusal_rate": percent * (right + wrong) / totals["rows"],
            "correct_refusals": percent * right / totals["unanswerable"],
            "false_refusals": percent * wrong / (totals["rows"] - totals["unanswerable"]),
            **{key: totals.percent(f"{key}:own", f"{key}:rows") for key in totals.groups("own")},
        }


def row_scores(row: Prediction) -> dict[str, float]:
    """As in SQuAD 2.0, a refusal is the whole answer to an unanswerable question."""
    if not row.answerable:
        return dict.fromkeys(ROW_SCORES, float(is_refusal(row.prediction)))
    return {key: score(row.prediction, row.answers, row.rule) for key, score in ROW_SCORES.items()}


def _was_read(row: Prediction) -> bool:
    """Whether a reader model has looked in the answer for each of the question's meanings."""
    return bool(row.disambiguations) and all(one.found is not None for one in row.disambiguations)


def _disambiguated_f1(row: Prediction) -> float:
    return fmean(token_f1(one.found or "", one.answers, row.rule) for one in row.disambiguations)
