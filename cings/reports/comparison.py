"""Runs side by side: their scores on the rows that they share, and how they differ."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from cings.data.prediction_files import predictions_in, predictions_on_disk, read_predictions
from cings.data.predictions import Prediction
from cings.errors import CingsError, counted_rows
from cings.reports.runs import EvaluatedRun, with_paired_names
from cings.runs.folder import AnswerFolder
from cings.scoring.questions import QUESTIONS, count_claiming
from cings.scoring.refusals import refuses
from cings.scoring.rules import Rules
from cings.scoring.scores import (
    CONFIDENCE,
    RESAMPLES,
    Condition,
    Difference,
    Measure,
    Scores,
    condition_of,
    difference_of,
    resampled_means,
)
from cings.scoring.tasks import rules_of

Answers = Mapping[str, Sequence[Prediction]]  # by run, the baseline first, with rows in one order

_ALWAYS_HELPED = ("correct_refusals", "unsupported_rate", "citation_recall", "citation_precision")
_LARGE_RISE = 0.1  # which counts even on too few rows to be clear

_FORMAT_VERSION = 1
TRADE_OFF = "trade-off"
# Without context, nothing can be supported, and a refusal is neither right nor wrong.
_NEEDING_CONTEXT = ("unsupported_rate", "false_refusals", "citation_recall", "citation_precision")


def helped_by_refusing(rows: Sequence[Prediction]) -> tuple[str, ...]:
    """The measures that refusing more can improve."""
    has_unanswerable = not all(row.answerable for row in rows)
    return (*_ALWAYS_HELPED, *(("accuracy", "exact_match", "f1") if has_unanswerable else ()))


def refusing_more(answers: Answers, others: Sequence[Answers]) -> set[str]:
    """The runs that refuse more answerable questions than the baseline.

    For a dataset with no such question, the others tell. If none does, every run may.
    """
    baseline, *runs = answers
    if not runs or not any(row.support or not row.answerable for row in answers[baseline]):
        return set()

    def rises(run: str, datasets: Sequence[Answers]) -> list[bool]:
        shared = (one for one in datasets if {baseline, run} <= one.keys())
        pairs = (list(zip(one[baseline], one[run], strict=True)) for one in shared)
        answerable = ([pair for pair in own if pair[0].answerable] for own in pairs)
        return [_has_risen(own) for own in answerable if own]

    return {run for run in runs if any(rises(run, [answers]) or rises(run, others) or [True])}


def _has_risen(pairs: Sequence[tuple[Prediction, Prediction]]) -> bool:
    changes = np.array([[refuses(after) - refuses(before)] for before, after in pairs], float)
    found = difference_of(changes.mean(), resampled_means(changes, seed=0))
    return bool(found and (found.low > 0 or found.difference >= _LARGE_RISE))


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
    unlike_scoring: list[str]  # why its runs' scores do not compare, if they do not
    condition: Condition | None = None  # if it is part of an audit
    refusing: set[str] = field(default_factory=set)  # runs that may owe a gain to refusing more

    def verdict(self, run: str, measure: Measure) -> str:
        verdict = measure.verdict(self.differences[run][measure.key])
        is_helped = measure.key in helped_by_refusing(self.answers[self.baseline])
        return TRADE_OFF if verdict == "better" and is_helped and run in self.refusing else verdict

    @property
    def is_plain(self) -> bool:
        return self.rules is QUESTIONS

    @cached_property
    def measures(self) -> list[Measure]:
        runs = self.scores.values()
        if self.is_plain:
            measures = self.rules.measures_of(self.answers[self.baseline])
            return [one for one in measures if self._is_shown(one.key)]
        defined = (
            m for m in self.rules.measures if any(run.get(m.key) is not None for run in runs)
        )
        return list(defined) or [self.rules.measures[0]]

    def _is_shown(self, key: str) -> bool:
        if self.condition is Condition.NONE and key in _NEEDING_CONTEXT:
            return False
        runs = self.scores.values()
        has_figure = key == "memorisation_ratio" or any(run.get(key) is not None for run in runs)
        return has_figure and all(key in run for run in runs)


@dataclass(frozen=True)
class Average:
    """Of the headline scores on the question sets that all runs have. Each counts once."""

    of: list[str]
    scores: dict[str, float]
    differences: dict[str, Difference | None]  # each run but the first, minus the first
    refusing: list[str] = field(default_factory=list)

    def verdict(self, run: str) -> str:
        verdict = Measure("score", "average").verdict(self.differences.get(run))
        return TRADE_OFF if verdict == "better" and run in self.refusing else verdict


@dataclass(frozen=True)
class Comparison:
    runs: Sequence[EvaluatedRun]
    datasets: list[DatasetComparison]
    average: Average | None

    def as_json(self) -> dict[str, Any]:
        return {
            "format_version": _FORMAT_VERSION,
            "confidence": CONFIDENCE,
            "resamples": RESAMPLES,
            "runs": {r.name: {"path": str(r.root), "training": r.training} for r in self.runs},
            "datasets": {dataset.name: _dataset_json(dataset) for dataset in self.datasets},
            "average": self.average and asdict(self.average),
        }


def compare_runs(runs: Sequence[EvaluatedRun]) -> Comparison:
    """On each dataset, the baseline is the first run that was tested on it."""
    runs = with_paired_names(runs)
    names = [name for run in runs for name in run.datasets]
    if len(set(names)) == len(names) and len(runs) > 1:
        held = "; ".join(f"{run.name} has {', '.join(run.datasets)}" for run in runs)
        raise CingsError(
            f"No two of the runs were tested on the same dataset: {held}. "
            "To pair two yourself, name their folders, as in RUN/eval/NAME."
        )
    datasets = [_compare_on(name, runs) for name in sorted(set(names))]
    datasets.sort(key=_place)
    grounded = (one for one in datasets if one.condition is not Condition.NONE)
    plain = [one.answers for one in grounded if one.is_plain]
    datasets = [_mark_trade_offs(one, plain) if one.is_plain else one for one in datasets]
    graded = (one for one in datasets if all("accuracy" in run for run in one.scores.values()))
    shared = [one for one in graded if one.is_plain and len(one.scores) == len(runs)]
    # An audit's conditions ask the same questions, and some of them reward a refusal.
    shared = [one for one in shared if not one.condition]
    return Comparison(runs, datasets, _average(shared) if len(shared) > 1 else None)


def _place(dataset: DatasetComparison) -> tuple[str, int]:
    """A key to sort datasets by, with an audit's conditions in the order of its own page."""
    if not dataset.condition:
        return dataset.name, -1
    return dataset.name.removesuffix(dataset.condition), list(Condition).index(dataset.condition)


def _mark_trade_offs(dataset: DatasetComparison, plain: Sequence[Answers]) -> DatasetComparison:
    dataset = replace(dataset, refusing=refusing_more(dataset.answers, plain))
    notes = [
        f"{run}: a gain is a {TRADE_OFF} where refusing more would give it, since it also refuses "
        "more answerable questions, or was asked none."
        for run in dataset.differences
        if any(dataset.verdict(run, measure) == TRADE_OFF for measure in dataset.measures)
    ]
    return replace(dataset, notes=[*dataset.notes, *notes])


def _average(datasets: Sequence[DatasetComparison]) -> Average:
    """Each dataset is resampled on its own, and alike for all runs."""
    headlines = []
    for seed, dataset in enumerate(datasets):
        key = "d_f1" if all("d_f1" in one for one in dataset.scores.values()) else "accuracy"
        units = dataset.rules.by_cluster(*dataset.answers.values())
        headlines.append([run[key] for run in dataset.rules.resampled(units, seed)])
    means = dict(zip(datasets[0].scores, np.mean(headlines, axis=0), strict=True))
    (_, baseline), *others = means.items()
    return Average(
        [dataset.name for dataset in datasets],
        {run: float(mean[0]) for run, mean in means.items()},
        {run: difference_of((mean - baseline)[0], (mean - baseline)[1:]) for run, mean in others},
        sorted(
            {
                run
                for one in datasets
                if "accuracy" in helped_by_refusing(one.answers[one.baseline])
                for run in one.refusing
            }
        ),
    )


def _compare_on(dataset: str, runs: Sequence[EvaluatedRun]) -> DatasetComparison:
    folders = {run.name: run.datasets[dataset] for run in runs if dataset in run.datasets}
    saved, answers = _read(dataset, folders)
    baseline, *others = answers
    rows = (dict(zip(answers, row, strict=True)) for row in zip(*answers.values(), strict=True))
    rules = rules_of(_together(answers))
    scores = {run: rules.score(answers[run]) for run in answers}
    entry = next(run.entry(dataset) for run in runs if run.name == baseline)
    unlike = _unlike_scoring([run for run in runs if run.name in answers], dataset, scores)
    return DatasetComparison(
        name=dataset,
        baseline=baseline,
        rows=len(answers[baseline]),
        scores=scores,
        differences={run: rules.differences(answers[baseline], answers[run]) for run in others},
        disagreements=[
            row
            for row in (rows if others else ())
            if len(set(map(rules.is_right, row.values()))) > 1
        ],
        notes=[
            *(note for run in runs for note in _notes(run, dataset, saved, answers, scores)),
            *unlike,
        ],
        rules=rules,
        answers=answers,
        unlike_scoring=unlike,
        condition=condition_of(entry),
    )


def _read(dataset: str, folders: Mapping[str, AnswerFolder]) -> tuple[Answers, Answers]:
    """All saved rows, and those to compare. One run's need no pairing, and stay on disk."""
    if len(folders) > 1:
        saved = {run: read_predictions(folder.predictions) for run, folder in folders.items()}
        return saved, _paired(dataset, saved)
    ((run, folder),) = folders.items()
    rows = predictions_on_disk(predictions_in(folder.predictions))
    answered = rows[np.fromiter((not row.is_rejected for row in rows), bool)]
    return {run: rows}, {run: answered or rows}


def _together(answers: Answers) -> Sequence[Prediction]:
    first, *others = answers.values()
    return list(chain(first, *others)) if others else first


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
    answered = [key for key in shared if not any(rows[key].is_rejected for rows in by_id.values())]
    if not answered:
        raise CingsError(f"{dataset}: a server rejected every row, for one run or another.")
    return {run: [rows[key] for key in answered] for run, rows in by_id.items()}


def _differ_in_gold(*pair: Prediction) -> bool:
    """Whether two runs have other gold for a row. A saved review lacks it, and never differs."""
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
    rejected = sum(row.is_rejected for row in saved[run.name])
    counts = {
        "left out, which another run lacks": max(0, len(saved[run.name]) - len(rows) - rejected),
        "with context cut": sum(row.context_cut for row in rows),
        "answered up to the token limit": sum(row.unfinished for row in rows),
        "with an empty answer": sum(row.is_empty for row in rows),
        "with an unclear reply": scores[run.name].get("unclear_rows"),
        "that the server rejected, left out for all runs": rejected,
        "not checked for support": scores[run.name].get("unchecked_rows"),
        "not judged yet": scores[run.name].get("unjudged_rows"),
        "on which the judge failed": scores[run.name].get("judge_failed_rows"),
    }
    notes = [f"{counted_rows(n)} {what}" for what, n in counts.items() if n]
    if 0 < 2 * (claiming := count_claiming(rows)) < len(rows):
        notes.append(f"only {claiming:,} of {len(rows):,} answers made a claim that was checked")
    if (own_name := run.datasets[dataset].root.name) != dataset:
        notes.append(f"these are its answers to {own_name}")
    if weights := run.staleness(dataset):
        notes.append(f"these answers are from {weights}")
    shown = rules_of(rows).measures_of(_together(answers))
    anyones = (one for one in shown if any(s.get(one.key) is not None for s in scores.values()))
    if lacking := [one.label for one in anyones if scores[run.name].get(one.key) is None]:
        notes.append(f"it has no figure for {', '.join(lacking)}, so that is not compared")
    return [f"{run.name}: {note}." for note in notes]


def _unlike_scoring(
    runs: Sequence[EvaluatedRun], dataset: str, scores: Mapping[str, Scores]
) -> list[str]:
    ways = {
        "rules": {run.name: scores[run.name].get("rule", "squad") for run in runs},
        "checkers": {run.name: scores[run.name].get("checker") for run in runs},
        "judges": {run.name: run.entry(dataset).get("judge", {}).get("model") for run in runs},
    }
    return [
        f"The {kind} differ, so the scores do not compare: "
        f"{'; '.join(f'{run} has {way}' for run, way in by_run.items() if way)}."
        for kind, by_run in ways.items()
        if len(set(filter(None, by_run.values()))) > 1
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
        "verdicts": {
            run: {one.key: dataset.verdict(run, one) for one in dataset.measures}
            for run in dataset.differences
        },
        "disagreements": [row[dataset.baseline].id for row in dataset.disagreements],
        "notes": dataset.notes,
    }
