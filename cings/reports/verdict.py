"""One verdict on a run beside its baseline, over all datasets and measures, with its reasons."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from cings.checker.claims import loop_in
from cings.data.predictions import Prediction
from cings.reports import figures
from cings.reports.comparison import TRADE_OFF, Comparison, DatasetComparison
from cings.scoring.questions import QUESTIONS
from cings.scoring.refusals import refuses
from cings.scoring.rules import Rows, Units, clustered
from cings.scoring.scores import CONFIDENCE, Condition, Floats, Measure, main_measure

_PERMUTATIONS, _AT_ONCE = 2000, 100
_LOSS_THAT_MATTERS = 10  # in points of a hundred
_LEAST_ROWS = 30  # With no loss on so many, one of ten points is unlikely.
_ROWS_FOR_A_COLLAPSE, _MOST, _FEW = 8, 0.75, 0.25
_OF_BREVITY = ("f1", "exact_match")
_OF_RIGHTNESS = ("accuracy", *_OF_BREVITY)
_UNUSABLE = Measure("unusable", "empty, cut-off or looping answers", higher_is_better=False)


class Outcome(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    TRADE_OFF = "a trade-off"
    NOT_SHOWN = "not shown"


@dataclass(frozen=True)
class RunVerdict:
    """Each reason is a sentence. `doubts` say where a loss could not have been seen."""

    baseline: str
    outcome: Outcome
    losses: list[str]
    gains: list[str]
    doubts: list[str]

    def title(self, run: str) -> str:
        return f"{run} beside {self.baseline}" if self.baseline else run

    @property
    def reasons(self) -> list[str]:
        level = f"No measure differs clearly, and no loss of {_LOSS_THAT_MATTERS} points is likely."
        return [*self.losses, *self.gains, *self.doubts] or [level]


class _Change(NamedTuple):
    """`standardised` is first the observed gain, and then those of the permutations."""

    dataset: DatasetComparison
    measure: Measure
    before: float
    after: float
    standardised: Floats

    @property
    def gain(self) -> float:
        return (self.after - self.before) * (1 if self.measure.higher_is_better else -1)

    def is_free(self, run: str) -> bool:
        """Whether it is no gain that the run may owe to refusing more."""
        return self.dataset.verdict(run, self.measure) != TRADE_OFF

    def __str__(self) -> str:
        verb = "rose" if self.after > self.before else "fell"
        shown = " to ".join(map(figures.score, (self.before, self.after)))
        return f"{self.dataset.name}: {self.measure.label} {verb} from {shown}"


def verdicts_of(comparison: Comparison) -> dict[str, RunVerdict]:
    """On each run but the first, which is the baseline, or else on the only one."""
    baseline, *others = comparison.runs
    if not others:
        return {baseline.name: _verdict_alone(comparison)}
    verdicts = {}
    for run in others:
        shared = [
            one
            for one in comparison.datasets
            if {baseline.name, run.name} <= one.answers.keys() and one.condition != Condition.NONE
        ]
        doubts = [f"{name}: the run has not finished it." for name in run.unfinished]
        doubts += [] if shared else [f"It shares no dataset with {baseline.name}."]
        doubts += [f"{one.name}: {note}" for one in shared for note in one.unlike_scoring]
        alike = [one for one in shared if not one.unlike_scoring]
        verdicts[run.name] = _verdict(baseline.name, run.name, alike, doubts)
    return verdicts


def _verdict_alone(comparison: Comparison) -> RunVerdict:
    """On a single run, of which only a collapse can be told."""
    (run,) = comparison.runs
    datasets = (one for one in comparison.datasets if one.condition != Condition.NONE)
    collapses = [reason for one in datasets for reason in _collapses(one, run.name)]
    if collapses:
        return RunVerdict("", Outcome.WORSE, collapses, [], [])
    return RunVerdict(
        "",
        Outcome.NOT_SHOWN,
        [],
        [],
        ["It takes a baseline to show whether it is better or worse."],
    )


def _verdict(
    baseline: str, run: str, datasets: Sequence[DatasetComparison], doubts: list[str]
) -> RunVerdict:
    changes = [change for seed, one in enumerate(datasets) for change in _changes(one, run, seed)]
    clear = _without_repeats(_clear(changes))
    collapses = [reason for one in datasets for reason in _collapses(one, run)]
    lost = [one for one in clear if one.gain < 0 and not _is_paid_for(one, run)]
    gained = [one for one in clear if one.gain > 0 and not _is_owed_to_junk(one, changes)]
    # An answer that is no longer junk may be a refusal, or just as wrong.
    gained = [one for one in gained if one.measure is not _UNUSABLE]
    if collapses:
        gained = []
    elif any(one.measure == _headline(one.dataset) for one in lost):
        # Neither briefer answers nor more refusals make up for fewer right ones.
        gained = [one for one in gained if one.is_free(run) and one.measure.key not in _OF_BREVITY]
    losses = [*collapses, *(f"{one}." for one in lost)]
    gains = [
        f"{one}." if one.is_free(run) else f"{one}, but it also refuses more answerable questions."
        for one in gained
    ]
    if gains:
        is_better = not losses and any(one.is_free(run) for one in gained)
        outcome = Outcome.BETTER if is_better else Outcome.TRADE_OFF
    else:
        outcome = Outcome.WORSE if losses else Outcome.NOT_SHOWN
    if not losses:
        doubts = [*doubts, *filter(None, (_lack_of_rows(one, run) for one in datasets))]
    return RunVerdict(baseline, outcome, losses, gains, doubts)


def _changes(dataset: DatasetComparison, run: str, seed: int) -> Iterator[_Change]:
    first, rules = dataset.answers[dataset.baseline], dataset.rules
    sides = (first, dataset.answers[run])
    units = [rules.by_unit(rows, first) for rows in sides]
    if dataset.is_plain:
        for rows, own in zip(sides, units, strict=True):
            for row, counts in zip(rows, own, strict=True):
                counts[_UNUSABLE.key] = row.unfinished or _is_junk(row)
    clusters = rules.clusters(*sides)
    totals = _permuted(clustered(units[0], clusters), clustered(units[1], clusters), seed)
    before, after = (
        rules.figures_of(one) | {_UNUSABLE.key: 100 * one.get(_UNUSABLE.key, 0) / dataset.rows}
        for one in totals
    )
    for measure in (*dataset.measures, _UNUSABLE):
        if measure.higher_is_better is None or measure.key not in before.keys() & after.keys():
            continue
        old, new = (np.broadcast_to(one[measure.key], 1 + _PERMUTATIONS) for one in (before, after))
        gains = np.nan_to_num(new - old) * (1 if measure.higher_is_better else -1)
        if spread := math.sqrt(np.mean(gains**2)):
            yield _Change(dataset, measure, old[0], new[0], gains / spread)


def _permuted(before: Units, after: Units, seed: int) -> list[dict[str, Floats]]:
    """Both runs' totals: first as observed, and then with each unit's runs swapped at random."""
    keys = sorted(set().union(*before, *after))
    old, new = (
        np.array([[one[key] for key in keys] for one in run], float) for run in (before, after)
    )
    # Swapping units at random is drawing how many of each distinct difference are swapped.
    distinct, counts = np.unique(new - old, axis=0, return_counts=True)
    generator, shape = np.random.default_rng(seed), (_AT_ONCE, len(counts))
    draws = (generator.binomial(counts, 0.5, shape) for _ in range(_PERMUTATIONS // _AT_ONCE))
    moved = np.vstack([np.zeros(len(keys)), *(one @ distinct for one in draws)])
    sums = old.sum(axis=0) + moved, new.sum(axis=0) - moved
    return [dict(zip(keys, one.T, strict=True)) for one in sums]


def _clear(changes: Sequence[_Change]) -> list[_Change]:
    """Those that exceed the largest of all the changes in 95% of the permutations.

    So equal models seldom differ, however many measures there are and however alike those are.
    """
    sizes = np.abs([one.standardised for one in changes]).reshape(len(changes), 1 + _PERMUTATIONS)
    largest = sizes.max(axis=0, initial=0) + 1e-9  # A tie is no excess.
    return [
        one
        for one, size in zip(changes, sizes[:, 0], strict=True)
        if 100 * np.mean(size > largest) >= CONFIDENCE
    ]


def _without_repeats(changes: Sequence[_Change]) -> list[_Change]:
    """Of the measures of a right answer that moved alike, only the first is a reason."""

    def is_repeat(change: _Change) -> bool:
        dataset, key = change.dataset, change.measure.key
        has_answers = any(row.answerable for row in dataset.answers[dataset.baseline])
        order = _OF_RIGHTNESS if has_answers else ("correct_refusals", *_OF_RIGHTNESS)
        earlier = order[: order.index(key)] if key in order else ()
        alike = (one for one in changes if one.dataset is dataset and one.gain * change.gain > 0)
        return any(one.measure.key in earlier for one in alike)

    return [change for change in changes if not is_repeat(change)]


def _headline(dataset: DatasetComparison) -> Measure | None:
    scores = dataset.scores[dataset.baseline]
    directed = [one for one in dataset.measures if one.higher_is_better is not None]
    wanted = "d_f1" if "d_f1" in scores else main_measure(scores)
    own = (one for one in directed if dataset.is_plain and one.key == wanted)
    return next(own, directed[0] if directed else None)


def _is_paid_for(change: _Change, run: str) -> bool:
    """A false refusal is a wrong answer, so more of them are no loss if no fewer are right."""
    dataset = change.dataset
    headline, scores = _headline(dataset), dataset.scores[run]
    if change.measure.key != "false_refusals" or not headline or "accuracy" not in scores:
        return False
    has_only_answers = all(row.answerable for row in dataset.answers[run])
    return (
        has_only_answers and scores[headline.key] >= dataset.scores[dataset.baseline][headline.key]
    )


def _is_owed_to_junk(change: _Change, changes: Sequence[_Change]) -> bool:
    """Whether a rise in unusable answers is at least half as large as this gain."""
    rises = (one for one in changes if one.dataset is change.dataset and one.measure is _UNUSABLE)
    return any(-2 * one.gain >= change.gain for one in rises)


def _is_junk(row: Prediction) -> bool:
    return row.is_empty or loop_in(row.prediction, row.context) is not None


def _collapses(dataset: DatasetComparison, run: str) -> Iterator[str]:
    """What most of this run's answers are, and few of the baseline's, if it has one."""
    rows = sum(row.answerable for row in dataset.answers[run])
    if not dataset.is_plain or rows < _ROWS_FOR_A_COLLAPSE:
        return
    new = _symptoms(dataset.answers[run])
    old = (
        Counter[str]() if run == dataset.baseline else _symptoms(dataset.answers[dataset.baseline])
    )
    found = (what for what in new if new[what] >= _MOST * rows and old[what] <= _FEW * rows)
    if what := next(found, None):
        yield f"{dataset.name}: it has collapsed, and {new[what]} of {rows} answers are {what}."


def _symptoms(rows: Rows) -> dict[str, int]:
    junk, refusals, wrong = 0, 0, Counter[int]()
    for row in (row for row in rows if row.answerable):
        junk, refusals = junk + _is_junk(row), refusals + refuses(row)
        if row.answers and not QUESTIONS.is_right(row):
            wrong[hash(row.prediction)] += 1
    commonest = max(wrong.values(), default=0)
    return {"empty or loops": junk, "refusals": refusals, "one wrong text": commonest}


def _lack_of_rows(dataset: DatasetComparison, run: str) -> str:
    """Says so, if the rows leave room for a loss that matters in the headline measure."""
    measure = _headline(dataset)
    found = dataset.differences[run].get(measure.key) if measure else None
    if not (measure and found):
        return f"{dataset.name}: one of the runs has no figure to compare."
    margin, sign = _LOSS_THAT_MATTERS * measure.top / 100, 1 if measure.higher_is_better else -1
    gain, worst = sign * found.difference, min(sign * found.low, sign * found.high)
    rows = dataset.rows
    if worst > -margin and (rows >= _LEAST_ROWS or worst > 0):
        return ""
    # With half of these rows, it is an even chance that a loss shows or is ruled out.
    needed = 2 * rows * ((gain - worst) / max(-gain, margin + gain)) ** 2
    needed = max(_LEAST_ROWS, 10 * math.ceil(max(needed, 1.5 * rows) / 10))
    few = "1 row is" if rows == 1 else f"{rows:,} rows are"
    return (
        f"{dataset.name}: {few} too few to rule out a loss of {margin:g} points in "
        f"{measure.label}. About {needed:,} would settle it."
    )
