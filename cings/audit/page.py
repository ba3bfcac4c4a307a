"""A run's audits as one HTML page, which loads nothing and runs no script."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from cings.data.prediction_files import read_predictions
from cings.data.predictions import Prediction
from cings.reports.rendering import templates
from cings.runs.folder import AnswerFolder, RunFolder
from cings.scoring.matching import contains, rouge_l
from cings.scoring.questions import QUESTIONS, count_claiming
from cings.scoring.scores import (
    CONFIDENCE,
    Condition,
    Difference,
    Scores,
    difference_of,
    main_measure,
)

MEANINGS = {
    Condition.GOLD: "The passage that holds the answer.",
    Condition.DISTRACTORS: "The same, among similar passages that do not.",
    Condition.MISSING: "Similar passages alone. The model should refuse.",
    Condition.SWAPPED: "The answer in the passage is changed. The model should follow it.",
    Condition.NONE: "No context: what the model knows by itself.",
}
_FAILURES_SHOWN = 20
_POOR_ROUGE_L = 0.2


class Failure(NamedTuple):
    row: Prediction
    fault: str


@dataclass(frozen=True)
class ConditionRow:
    """`key` names its figure, and `change` is that minus the gold passage's, on shared rows."""

    name: str
    meaning: str
    entry: Scores
    key: str
    figure: Difference | None
    change: Difference | None
    claiming: int
    failures: list[Failure]


def audit_page(run: RunFolder) -> str:
    entries: dict[str, dict[str, Scores]] = defaultdict(dict)
    for entry in run.audits().values():
        entries[entry["audit"]["dataset"]][entry["audit"]["condition"]] = entry
    audits = {name: list(_conditions(run, name, own)) for name, own in entries.items()}
    labels = {measure.key: measure.label for measure in QUESTIONS.measures}
    page = templates().get_template("audit.html.jinja")
    return page.render(
        run=run.root.resolve().name,
        audits=audits,
        labels=labels,
        confidence=CONFIDENCE,
        failures_shown=_FAILURES_SHOWN,
    )


def _conditions(run: RunFolder, name: str, entries: Mapping[str, Scores]) -> Iterator[ConditionRow]:
    folders = {one: AnswerFolder(run.scored / f"{name}-{one}") for one in entries}
    rows = {one: read_predictions(folder.predictions) for one, folder in folders.items()}
    gold = {row.id: row for row in rows.get(Condition.GOLD, ())}
    for condition in filter(entries.__contains__, MEANINGS):
        own, key = rows[condition], _key(condition, entries[condition])
        (figures,) = QUESTIONS.resampled([QUESTIONS.by_unit(own, own)])
        shared, change = [row for row in own if row.id in gold], None
        if (
            shared
            and condition != Condition.GOLD
            and key == _key(Condition.GOLD, entries[Condition.GOLD])
        ):
            change = QUESTIONS.differences([gold[row.id] for row in shared], shared)[key]
        faults = ((row, _fault(row, key, condition)) for row in own if not row.is_rejected)
        yield ConditionRow(
            condition,
            MEANINGS[condition],
            entries[condition],
            key,
            difference_of(figures[key][0], figures[key][1:]),
            change,
            count_claiming(own),
            [Failure(row, fault) for row, fault in faults if fault],
        )


def _key(condition: str, entry: Scores) -> str:
    if condition == Condition.MISSING:
        return "correct_refusals"
    return main_measure(entry)


def _fault(row: Prediction, key: str, condition: str) -> str:
    if condition == Condition.NONE:  # Nothing can be expected there.
        return ""
    if not row.answerable:
        return "" if row.refusal else "answered all the same"
    if row.refusal:
        return "refused"
    is_right = QUESTIONS.is_right(row)
    if not is_right and contains(row.prediction, row.original_answers, row.rule):
        return "gave the original answer"
    if row.support and row.support.supported is False:
        return "unsupported"
    if key == "rouge_l":
        return (
            "far from the gold answer"
            if rouge_l(row.prediction, row.answers) < _POOR_ROUGE_L
            else ""
        )
    return "" if is_right else "lacks the gold answer"
