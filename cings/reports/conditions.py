"""An audit's conditions as the rows of one table."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cings.reports.comparison import Comparison, DatasetComparison
from cings.scoring.questions import QUESTIONS, count_claiming
from cings.scoring.scores import Condition, Difference, Measure, Scores, main_measure

_MEANINGS = {
    Condition.GOLD: "The passage that holds the answer.",
    Condition.DISTRACTORS: "The same, among similar passages that do not.",
    Condition.MISSING: "Similar passages alone. The model should refuse.",
    Condition.SWAPPED: "The answer in the passage is changed. The model should follow it.",
    Condition.NONE: "No context: what the model knows by itself.",
}
_MEASURES = {measure.key: measure for measure in QUESTIONS.measures}


@dataclass(frozen=True)
class ConditionRow:
    """`change` is its figure minus the gold passage's, on the rows that both have."""

    name: str
    meaning: str
    entry: Scores
    measure: Measure
    figure: Difference | None
    change: Difference | None
    claiming: int


def audit_tables(comparison: Comparison) -> dict[str, list[ConditionRow]]:
    """By the audited dataset's name. Several runs are set beside each other instead."""
    run, *others = comparison.runs
    audits: dict[str, dict[Condition, DatasetComparison]] = defaultdict(dict)
    for dataset in comparison.datasets:
        if dataset.condition and not others:
            audits[run.entry(dataset.name)["audit"]["dataset"]][dataset.condition] = dataset
    return {name: list(_rows(comparison, datasets)) for name, datasets in audits.items()}


def _rows(
    comparison: Comparison, datasets: Mapping[Condition, DatasetComparison]
) -> Iterator[ConditionRow]:
    (run,), with_gold = comparison.runs, datasets.get(Condition.GOLD)
    gold = {row.id: row for row in with_gold.answers[run.name]} if with_gold else {}
    for condition, dataset in datasets.items():
        rows, entry = dataset.answers[run.name], run.entry(dataset.name)
        key = "correct_refusals" if condition is Condition.MISSING else main_measure(entry)
        shared, change = [row for row in rows if row.id in gold], None
        is_comparable = with_gold and key == main_measure(with_gold.scores[run.name])
        if shared and is_comparable and dataset is not with_gold:
            change = QUESTIONS.differences([gold[row.id] for row in shared], shared)[key]
        figure, claiming = QUESTIONS.interval(rows, key), count_claiming(rows)
        yield ConditionRow(
            condition, _MEANINGS[condition], entry, _MEASURES[key], figure, change, claiming
        )
