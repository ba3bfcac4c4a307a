"""Plain question answering, for rows that name no benchmark with rules of its own."""

import math
from collections.abc import Hashable, Sequence
from functools import lru_cache
from statistics import fmean
from typing import Any

import numpy as np

from cings.data.predictions import MatchRule, Prediction, Support
from cings.scoring.matching import (
    ROW_SCORES,
    are_most,
    contains,
    is_long,
    normalise,
    rouge_l,
    token_f1,
    word_f1,
)
from cings.scoring.refusals import refuses
from cings.scoring.rules import Clusters, Counts, Figures, Rows, Rules, Totals, summed
from cings.scoring.scores import Difference, Measure, Scores, difference_of, resampled_means

_CITATION_FIGURES = ("citation_recall", "citation_precision")
_REFUSAL_PAIR = ("correct_refusals", "false_refusals")
_LEAST_CLUSTERS = 10
_SHARES = {
    "accuracy": ("accuracy", "rows"),
    "rouge_l": ("rouge_l", "long"),
    "correct_refusals": ("rightly_refused", "unanswerable"),
    "unsupported_rate": ("unsupported", "claiming"),
}


class Questions(Rules):
    measures = (
        Measure("accuracy", "accuracy"),
        Measure("exact_match", "exact match"),
        Measure("f1", "F1"),
        Measure("rouge_l", "ROUGE-L"),
        Measure("d_f1", "D-F1"),
        Measure("memorisation_ratio", "memorisation ratio", higher_is_better=False),
        Measure("unsupported_rate", "unsupported answers", higher_is_better=False),
        Measure("refusal_rate", "refusals", higher_is_better=None),
        Measure("correct_refusals", "correct refusals"),
        Measure("false_refusals", "false refusals", higher_is_better=False),
        Measure("citation_recall", "citation recall"),
        Measure("citation_precision", "citation precision"),
    )

    def measures_of(self, rows: Rows) -> tuple[Measure, ...]:
        own = dict.fromkeys(key for row in rows for key in row.own_metrics)
        return (*self.measures, *(Measure(key, key.replace("_", " "), None) for key in own))

    def score(self, rows: Rows) -> Scores:
        figures = self.figures_of(summed(map(self.count, rows)))
        found: Scores = {k: float(value) for k, value in figures.items() if math.isfinite(value)}
        headline = next((key for key in ("d_f1", "accuracy") if key in found), "unsupported_rate")
        scores: Scores = {"score": found.get(headline), "rows": len(rows), **found}
        scores |= {"rule": rows[0].rule} if rows[0].rule != "squad" else {}
        # These are reported even where they are undefined, since their absence would mislead.
        expected = ["memorisation_ratio"] if "original_accuracy" in found else []
        expected += _REFUSAL_PAIR if found.keys() & _REFUSAL_PAIR else ()
        if checker := next((row.support.checker for row in rows if row.support), None):
            unchecked = sum(bool(row.support and row.support.unchecked) for row in rows)
            scores |= {"checker": checker, "unchecked_rows": unchecked}
            expected.append("unsupported_rate")
        return scores | {key: found.get(key) for key in expected}

    def interval(self, rows: Rows, key: str) -> Difference | None:
        """One figure. Only the counts that make it are kept, so that few rows are distinct."""
        counts = (self.count(row) for row in rows)
        part, whole = _SHARES[key]
        table = np.fromiter(((one.get(part, 0), one.get(whole, 0)) for one in counts), (float, 2))
        if clusters := self.clusters(rows):
            table = np.column_stack([np.bincount(clusters, column) for column in table.T])
        sums = np.vstack([table.mean(axis=0), resampled_means(table, seed=0)])
        with np.errstate(divide="ignore", invalid="ignore"):
            shares = 100 * sums[:, 0] / sums[:, 1]
        return difference_of(shares[0], shares[1:])

    def unit(self, row: Prediction) -> str:
        return row.id

    def clusters(self, *runs: Rows) -> Clusters:
        """Questions about one passage or image, by the first run in which some share one.

        A few passages tell nothing of others, so then the questions count as a sample of theirs.
        """
        for rows in runs:
            numbers: dict[int, int] = {}
            found = [numbers.setdefault(hash(_subject(row)), len(numbers)) for row in rows]
            effective_count = len(found) ** 2 / np.sum(np.bincount(found) ** 2)  # Kish's
            if len(numbers) < len(found) and effective_count >= _LEAST_CLUSTERS:
                return found
        return []

    def is_right(self, row: Prediction) -> bool:
        if row.support and not row.has_gold:
            return bool(row.support.supported) and row.support.has_claims and not refuses(row)
        return bool(row_scores(row)["accuracy"])

    def count(self, row: Prediction) -> Counts:
        if row.is_rejected:
            return {}
        shares, refused = row_scores(row), refuses(row)
        has_long_gold = row.answerable and is_long(row.answers)
        return {
            **shares,
            **{f"{key}:own": share for key, share in row.own_metrics.items()},
            **{f"{key}:rows": 1 for key in row.own_metrics},
            **_support_counts(row.support),
            "rows": 1,
            "ungraded": bool(row.support) and not row.has_gold,
            "words": len(row.prediction.split()),
            "long": has_long_gold,
            "rouge_l": has_long_gold and rouge_l(row.prediction, row.answers),
            "conflicts": bool(row.original_answers),
            "read": _was_read(row),
            "d_f1": _was_read(row) and _disambiguated_f1(row),
            "original": contains(row.prediction, row.original_answers, row.rule),
            "substituted": bool(row.original_answers) and shares["accuracy"],
            "examined": row.refusal is not None,
            "unanswerable": not row.answerable,
            "rightly_refused": refused and not row.answerable,
            "wrongly_refused": refused and row.answerable,
        }

    def figures(self, totals: Totals) -> Figures:
        ratio = 100 * totals["original"] / (totals["original"] + totals["substituted"])
        graded = totals["rows"] - totals["ungraded"]
        mostly_long = _only_if(are_most(totals["long"], graded - totals["unanswerable"]))
        return {
            **{key: 100 * totals[key] / graded for key in ROW_SCORES},
            "rouge_l": mostly_long * totals.percent("rouge_l", "long"),
            "d_f1": totals.percent("d_f1", "read"),
            # Containment rewards rambling, so the length belongs beside it.
            "answer_words": totals["words"] / totals["rows"],
            "original_accuracy": totals.percent("original", "conflicts"),
            "memorisation_ratio": ratio,
            # Refusals are left out, or a model that refuses everything would have the best figure.
            "unsupported_rate": totals.percent("unsupported", "claiming"),
            **_refusal_figures(totals),
            **{key: totals.percent(key, "citing") for key in _CITATION_FIGURES},
            **{key: totals.percent(f"{key}:own", f"{key}:rows") for key in totals.groups("own")},
        }


QUESTIONS = Questions()


def _subject(row: Prediction) -> Hashable:
    """Its image, its gold passages or else all of them. A row with none stands alone."""
    known = zip(row.context, row.provenance, strict=False)
    gold = [passage for passage, provenance in known if provenance.get("gold")]
    return row.image or frozenset(gold or row.context) or (row.id,)


def row_scores(row: Prediction) -> dict[str, float]:
    """As in SQuAD 2.0, a refusal is the whole answer to an unanswerable question."""
    if not row.answerable:
        return dict.fromkeys(ROW_SCORES, float(refuses(row)))
    matches = _matches(row.prediction, tuple(row.answers), row.rule)
    return dict(zip(ROW_SCORES, matches, strict=True))


@lru_cache(2**15)  # A comparison's figures, intervals, verdict and page all ask.
def _matches(prediction: str, answers: tuple[str, ...], rule: MatchRule) -> tuple[float, ...]:
    return tuple(score(prediction, answers, rule) for score in ROW_SCORES.values())


def count_claiming(rows: Rows) -> int:
    """The answers of which `unsupported_rate` is a share."""
    return sum(bool(_support_counts(row.support)) for row in rows if not row.is_rejected)


def _support_counts(found: Support | None) -> Counts:
    if not (found and found.has_claims):
        return {}
    cited = {key: getattr(found, key) or 0.0 for key in _CITATION_FIGURES}
    is_citing = found.citation_recall is not None
    return {"claiming": 1, "unsupported": not found.supported, "citing": is_citing, **cited}


def _refusal_figures(totals: Totals) -> Figures:
    """The rates of refusal, if refusals were looked for or some question calls for one."""
    right, wrong, hopeless = (
        totals[k] for k in ("rightly_refused", "wrongly_refused", "unanswerable")
    )
    percent = 100 * _only_if(hopeless + totals["examined"] > 0)
    answerable = _only_if(totals["rows"] > totals["ungraded"]) * (totals["rows"] - hopeless)
    return {
        "refusal_rate": percent * (right + wrong) / totals["rows"],
        "correct_refusals": percent * right / hopeless,
        "false_refusals": percent * wrong / answerable,
    }


def _only_if(condition: Any) -> Any:
    """1 or NaN, for a number, an array or a tensor alike."""
    return (1.0 * condition) / condition


def _was_read(row: Prediction) -> bool:
    """Whether a reader model has looked in the answer for each of the question's meanings."""
    return bool(row.disambiguations) and all(one.found is not None for one in row.disambiguations)


def _disambiguated_f1(row: Prediction) -> float:
    return fmean(token_f1(one.found or "", one.answers, row.rule) for one in row.disambiguations)


def score_kilt(rows: Sequence[Prediction]) -> Scores:
    columns = zip(*map(_row_scores, rows), strict=True)
    accuracy, em, f1 = (100 * sum(column) / len(rows) for column in columns)
    return {"score": em, "rows": len(rows), "accuracy": accuracy, "em": em, "f1": f1}


def _row_scores(row: Prediction) -> tuple[float, float, float]:
    if not (said := row.prediction.strip()):
        return 0, 0, 0
    plain, gold = normalise(said), [normalise(answer) for answer in row.answers]
    f1 = max(word_f1(plain.split(), answer.split()) for answer in gold or [""])
    return said in row.answers, plain in gold, f1
