"""AMBER: the objects that a description invents or covers, and yes-or-no questions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from cings.data.predictions import Prediction
from cings.scoring.examiner import Rows, Tools
from cings.scoring.measure import Measure
from cings.scoring.rules.base import Counts, Figures, Rules, Totals
from cings.scoring.rules.nouns import Language
from cings.scoring.rules.replies import leading_yes_or_no

_SIMILAR = 0.8
_language = cache(Language)

Objects = Sequence[Sequence[str]]  # each an object's name, followed by its related words


class Amber(Rules):
    measures = (
        Measure("amber_score", "AMBER score"),
        Measure("chair", "CHAIR", higher_is_better=False),
        Measure("cover", "Cover"),
        Measure("hal", "Hal", higher_is_better=False),
        Measure("cog", "Cog", higher_is_better=False),
        Measure("f1", "F1"),
        Measure("accuracy", "accuracy"),
    )

    def check(self, rows: Rows, tools: Tools) -> None:
        if any(self.part(row) == "generative" and not row.findings for row in rows):
            _language(tools.options.spacy_model)

    def examined(self, rows: Rows, tools: Tools) -> list[Prediction]:
        def read(row: Prediction) -> Prediction:
            language = _language(tools.options.spacy_model)
            nouns = language.nouns(row.prediction)
            return replace(row, findings=match_objects(nouns, row.gold, language.similarity))

        return [read(r) if self.part(r) == "generative" and not r.findings else r for r in rows]

    def part(self, row: Prediction) -> str:
        return "generative" if row.gold["kind"] == "generative" else "discriminative"

    def is_right(self, row: Prediction) -> bool:
        if self.part(row) == "generative":
            return not row.findings["hallucinated"]
        return leading_yes_or_no(row.prediction) == row.answers[0]

    def count(self, row: Prediction) -> Counts:
        if self.part(row) == "generative":
            return {
                **{key: len(found) for key, found in row.findings.items()},
                "present": len(row.gold["present"]),
                "tempting": len(row.gold["tempting"]),
                "descriptions": 1,
                "false_descriptions": not self.is_right(row),
            }
        said = leading_yes_or_no(row.prediction)
        counts = {
            "rows": 1,
            "right": self.is_right(row),
            "said_no": said == "no",
            "is_no": row.answers[0] == "no",
            "both_no": said == row.answers[0] == "no",
        }
        of_kind = {f"{row.gold['kind']}:{key}": count for key, count in counts.items()}
        return counts | of_kind | {"unclear": said is None}

    def figures(self, totals: Totals) -> Figures:
        # A model that names no object invents none.
        chair = (
            100 * totals["hallucinated"] / np.maximum(totals["nouns"], totals["descriptions"] > 0)
        )
        questions = _yes_or_no(totals, "")
        kinds = {
            f"{kind}_{key}": _yes_or_no(totals, f"{kind}:")[key]
            for kind in totals.groups("rows")
            for key in ("f1", "accuracy")
        }
        return {
            "amber_score": (100 - chair + questions["f1"]) / 2,
            "chair": chair,
            "cover": totals.percent("covered", "present"),
            "hal": totals.percent("false_descriptions", "descriptions"),
            "cog": totals.percent("tempted", "tempting"),
            **questions,
            **kinds,
            "unclear_rows": totals["unclear"],
        }


def _yes_or_no(totals: Totals, group: str) -> Figures:
    """No is the positive class. The rounding and the small terms are the official script's."""
    precision, recall = (
        np.round(100 * totals[f"{group}both_no"] / (totals[group + whole] + 0.001), 1)
        for whole in ("said_no", "is_no")
    )
    accuracy = totals.percent(f"{group}right", f"{group}rows")
    f1 = 2 * precision * recall / (precision + recall + (0.1 if group == "existence:" else 0.01))
    figures = {"f1": f1, "accuracy": accuracy, "precision": precision, "recall": recall}
    return {key: np.where(np.isnan(accuracy), np.nan, value)[()] for key, value in figures.items()}


def match_objects(
    nouns: Iterable[str], gold: Mapping[str, Any], similarity: Callable[[str, str], float]
) -> dict[str, list[Any]]:
    """The nouns that AMBER knows, those that are false, and the numbers of the objects named."""
    present, tempting = _entries(gold["present"]), _entries(gold["tempting"])
    known = [noun for noun in nouns if noun in gold["vocabulary"]]
    hallucinated, covered, tempted = list[str](), set[int](), set[int]()

    def alike(noun: str, entries: Mapping[str, int]) -> list[int]:
        return [n for word, n in entries.items() if similarity(noun, word) > _SIMILAR][:1]

    for noun in (noun for noun in known if noun not in gold["safe_words"]):
        if noun in present:
            covered.add(present[noun])
            continue
        tempted.update([tempting[noun]] if noun in tempting else [], alike(noun, tempting))
        covered.update(found := alike(noun, present))
        hallucinated += [] if found else [noun]
    named = {"covered": sorted(covered), "tempted": sorted(tempted)}
    return {"nouns": known, "hallucinated": hallucinated, **named}


def _entries(objects: Objects) -> dict[str, int]:
    """Each word's object. Related words come before names, and the first to claim a word has it."""
    entries: dict[str, int] = {}
    for part in (slice(1, None), slice(1)):
        for number, words in enumerate(objects):
            for word in words[part]:
                entries.setdefault(word, number)
    return entries
