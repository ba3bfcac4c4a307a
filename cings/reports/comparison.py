"""Runs side by side: their scores on the rows that they share, and how they differ."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from cings.data.prediction_files import read_predictions
from cings.data.predictions import Prediction
from cings.errors import CingsError
from cings.reports.evaluated_run import EvaluatedRun
from cings.scoring.bootstrap import (
    CONFIDENCE,
    RESAMPLES,
    Difference,
)
from cings.scoring.measure import Measure
from cings.scoring.rules import QUESTIONS, rules_of
from cings.scoring.rules.base import Rules
from cings.scoring.scores import Scores

_FORMAT_VERSION = 1

Answers = Mapping[str, Sequence[Prediction]]  # by run, with the rows in one order


@dataclass(frozen=True)
class DatasetComparison:
    """`differences` holds each run but the baseline, minus the baseline, by measure."""

    name: str
    baseline: str
    rows: int
    scores: dict[str, Scores]
    differences: dict[str, dict[str, Difference | None]]
    disagreements: list[dict[str, Prediction]]  # rows that some runs get right, and others wrong
    notes: list[str]
    rules: Rules
    answers: Answers

    @property
    def is_plain(self) -> bool:
        return self.rules is QUESTIONS

    @property
    def measures(self) -> list[Measure]:
        runs = self.scores.values()
        if self.is_plain:
            measures = self.rules.measures_of(self.answers[self.baseline])
            return [one for one in measures if all(one.key in run for run in runs)]
        defined = (
            m for m in self.rules.measures if any(run.get(m.key) is not None for run in runs)
        )
        return list(defined) or [self.rules.measures[0]]


@dataclass(frozen=True)
class Comparison:
    runs: Sequence[EvaluatedRun]
    datasets: list[DatasetComparison]

    def as_json(self) -> dict[str, Any]:
        return {
            "format_version": _FORMAT_VERSION,
            "confidence": CONFIDENCE,
            "resamples": RESAMPLES,
            "runs": {r.name: {"path": str(r.root), "training": r.training} for r in self.runs},
            "datasets": {dataset.name: _dataset_json(dataset) for dataset in self.datasets},
        }


def compare(runs: Sequence[EvaluatedRun]) -> Comparison:
    """On each dataset, the baseline is the first run that was tested on it."""
    names = [name for run in runs for name in run.datasets]
    if len(set(names)) == len(names):
        held = "; ".join(f"{run.name} has {', '.join(run.datasets)}" for run in runs)
        raise CingsError(f"No two of the runs were tested on the same dataset: {held}.")
    return Comparison(runs, [_compare_on(name, runs) for name in sorted(set(names))])


def _compare_on(dataset: str, runs: Sequence[EvaluatedRun]) -> DatasetComparison:
    folders = {run.name: run.datasets[dataset] for run in runs if dataset in run.datasets}
    saved = {run: read_predictions(folder.predictions) for run, folder in folders.items()}
    answers = _paired(dataset, saved)
    baseline, *others = answers
    rows = [dict(zip(answers, row, strict=True)) for row in zip(*answers.values(), strict=True)]
    rules = rules_of([row for rows in answers.values() for row in rows])
    scores = {run: rules.score(answers[run]) for run in answers}
    return DatasetComparison(
        name=dataset,
        baseline=baseline,
        rows=len(rows),
        scores=scores,
        differences={run: rules.differences(answers[baseline], answers[run]) for run in others},
        disagreements=[row for row in rows if len(set(map(rules.is_right, row.values()))) > 1],
        notes=[note for run in runs for note in _notes(run, dataset, saved, answers, scores)],
        rules=rules,
        answers=answers,
    )


def _paired(dataset: str, saved: Answers) -> Answers:
    by_id = {run: {row.id: row for row in rows} for run, rows in saved.items()}
    baseline = next(iter(by_id))
    shared = [key for key in by_id[baseline] if all(key in rows for rows in by_id.values())]
    if not shared:
        raise CingsError(f"{dataset}: no row id is common to {', '.join(saved)}.")
    for run, rows in by_id.items():
        for key in shared:
            if _differ_in_gold(rows[key], by_id[baseline][key]):
                raise CingsError(
                    f"{dataset}: the row {key!r} has other gold answers in {run} than in "
                    f"{baseline}, so the two were not tested on the same data."
                )
    return {run: [rows[key] for key in shared] for run, rows in by_id.items()}


def _differ_in_gold(*pair: Prediction) -> bool:
    """A saved review knows less of its row than an answer does, and so cannot disagree with one."""
    first, second = ((set(row.answers), set(row.original_answers)) for row in pair)
    return first != second and pair[0].gold.keys() == pair[1].gold.keys()


def _notes(
    run: EvaluatedRun, dataset: str, saved: Answers, answers: Answers, scores: Mapping[str, Scores]
) -> list[str]:
    """Whatever makes this run's figures less comparable than they look."""
    if run.name not in answers:
        state = "has not finished" if dataset in run.unfinished else "was not tested on"
        return [f"{run.name} {state} this dataset."]
    rows = answers[run.name]
    counts = {
        "left out, which another run lacks": len(saved[run.name]) - len(rows),
        "with context cut": sum(row.context_cut for row in rows),
        "answered up to the token limit": sum(row.unfinished for row in rows),
        "with an empty answer": sum(row.is_empty for row in rows),
        "with an unclear reply": scores[run.name].get("unclear_rows"),
        "not judged yet": scores[run.name].get("unjudged_rows"),
        "on which the judge failed": scores[run.name].get("judge_failed_rows"),
    }
    return [
        f"{run.name}: {count:,} {'row' if count == 1 else 'rows'} {what}."
        for what, count in counts.items()
        if count
    ]


def _dataset_json(dataset: DatasetComparison) -> dict[str, Any]:
    shown = {one.key: one.higher_is_better for one in dataset.measures}
    return {
        "baseline": dataset.baseline,
        "rows": dataset.rows,
        "higher_is_better": shown,
        "scores": dataset.scores,
        "differences": {
            run: {
                key: found and asdict(found) for key, found in differences.items() if key in shown
            }
            for run, differences in dataset.differences.items()
        },
        "disagreements": [row[dataset.baseline].id for row in dataset.disagreements],
        "notes": dataset.notes,
    }
