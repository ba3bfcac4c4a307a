"""What every benchmark's scorer is: counts for each row, and figures from their totals.

Figures are computed on arrays, so the same rules give the score and its bootstrap interval.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

import numpy as np

from cings.data.images import LazyImage
from cings.data.predictions import Prediction
from cings.errors import CingsError
from cings.judge.client import Judge
from cings.scoring.options import ScoringOptions
from cings.scoring.scores import (
    RESAMPLES,
    Difference,
    Floats,
    Measure,
    Scores,
    difference_of,
    resampled_means,
)

Rows = Sequence[Prediction]
Images = Callable[[str], LazyImage]

Counts = Mapping[str, float]
Figures = dict[str, Any]  # a number, or an array with one for each resample; NaN if undefined
Units = list[Counter[str]]  # one run's counts for each unit
Clusters = Sequence[int]  # a number for each unit, or none at all if the units are independent

_UNDEFINED = np.full(1 + RESAMPLES, np.nan)


@dataclass(frozen=True)
class ScoringContext:
    """`image` finds one by its name, and `device` is where a model may run, by default a GPU.

    The checker keeps its findings in the `journal` until they are all stored.
    """

    options: ScoringOptions
    judge: Judge | None
    image: Images
    device: str | None = None
    journal: Path | None = None


class Annotator:
    """Reads answers, and stores its findings in the rows, so that a report needs no model."""

    def check(self, rows: Rows, tools: ScoringContext) -> None:
        """Fail now if `annotate` would. The rows need no answers yet."""

    def annotate(self, rows: Rows, tools: ScoringContext) -> Rows:
        return rows


class Totals(dict[str, Any]):
    """Sums of counts. A key is `what`, or `group:what` for a part of the benchmark."""

    def __missing__(self, key: str) -> Any:
        return np.float64(0)

    def groups(self, what: str) -> list[str]:
        return sorted(key.rpartition(":")[0] for key in self if key.endswith(f":{what}"))

    def percent(self, part: str, whole: str) -> Any:
        return 100 * self[part] / self[whole]


class Rules(Annotator, ABC):
    """The headline is the first of `measures` that is defined."""

    measures: ClassVar[tuple[Measure, ...]]
    needs_judge: ClassVar[bool] = False

    def measures_of(self, rows: Rows) -> tuple[Measure, ...]:
        return self.measures

    def unit(self, row: Prediction) -> str:
        """Rows of one unit are counted and resampled together."""
        return row.image or row.id

    def clusters(self, *runs: Rows) -> Clusters:
        """Units that succeed or fail together, and so are resampled together."""
        return []

    def part(self, row: Prediction) -> str:
        """Saved answers may leave out a whole part, but no row of one."""
        return ""

    def is_whole(self, unit: Rows) -> bool:
        """Whether a unit has all its rows, where the rows themselves can tell."""
        return True

    def incomplete(self, rows: Rows) -> list[str]:
        return [name for name, unit in self._units(rows, rows).items() if not self.is_whole(unit)]

    @abstractmethod
    def is_right(self, row: Prediction) -> bool: ...

    @abstractmethod
    def count(self, row: Prediction) -> Counts: ...

    def count_unit(self, rows: Rows) -> Counts:
        """What can only be counted over a unit's rows together."""
        return {}

    @abstractmethod
    def figures(self, totals: Totals) -> Figures: ...

    def score(self, rows: Rows) -> Scores:
        figures = {key: _plain(key, value) for key, value in self._observed(rows).items()}
        defined = (one.key for one in self.measures if figures.get(one.key) is not None)
        headline = next(defined, self.measures[0].key)
        return {
            "score": figures.get(headline),
            "rows": len(rows),
            "headline": headline,
            **figures,
            "answer_words": fmean(len(row.prediction.split()) for row in rows),
        }

    def differences(self, baseline: Rows, other: Rows) -> dict[str, Difference | None]:
        """The two must have the same rows, in the same order."""
        before, after = self.resampled(self.by_cluster(baseline, other))
        changes = {
            m.key: after.get(m.key, _UNDEFINED) - before.get(m.key, _UNDEFINED)
            for m in self.measures_of(baseline)
        }
        return {key: difference_of(change[0], change[1:]) for key, change in changes.items()}

    def resampled(self, units: Sequence[Units], seed: int = 0) -> list[dict[str, Floats]]:
        """Each run's figures: first as observed, then on resamples that all the runs share."""
        columns = [(run, key) for run, own in enumerate(units) for key in sorted(set().union(*own))]
        table = np.array([[counts[key] for counts in units[run]] for run, key in columns], float).T
        sums = np.vstack([table.mean(axis=0), resampled_means(table, seed)]) * len(table)
        totals = (
            {key: sums[:, n] for n, (of, key) in enumerate(columns) if of == run}
            for run in range(len(units))
        )
        return [
            {key: np.broadcast_to(value, len(sums)) for key, value in self._figures(one).items()}
            for one in totals
        ]

    def _units(self, rows: Rows, models: Rows) -> dict[str, list[Prediction]]:
        """Units are those of `models`, since two runs may name one image differently."""
        units = defaultdict(list)
        for row, model in zip(rows, models, strict=True):
            units[self.unit(model)].append(row)
        return units

    def by_unit(self, rows: Rows, models: Rows) -> Units:
        try:
            units = self._units(rows, models).values()
            return [summed([*map(self.count, unit), self.count_unit(unit)]) for unit in units]
        except (KeyError, TypeError, IndexError, ValueError, AttributeError) as error:
            raise CingsError(f"The rows' `gold` or `findings` are damaged: {error!r}") from error

    def by_cluster(self, *runs: Rows) -> list[Units]:
        """Each run's counts. They must have the same rows, in the same order."""
        clusters = self.clusters(*runs)
        return [clustered(self.by_unit(rows, runs[0]), clusters) for rows in runs]

    def _observed(self, rows: Rows) -> Figures:
        return self.figures_of(summed(self.by_unit(rows, rows)))

    def figures_of(self, totals: Mapping[str, Any]) -> Figures:
        """The totals are numbers, or arrays of them."""
        return self._figures({key: np.float64(total) for key, total in totals.items()})

    def _figures(self, totals: Mapping[str, Any]) -> Figures:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.figures(Totals(totals))


def _plain(key: str, value: Any) -> float | None:
    is_count = key.endswith(("_rows", "questions", "claims"))
    return None if not math.isfinite(value) else round(value) if is_count else float(value)


def clustered(units: Units, clusters: Clusters) -> Units:
    if not clusters:
        return units
    members = defaultdict(list)
    for cluster, unit in zip(clusters, units, strict=True):
        members[cluster].append(unit)
    return [summed(own) for own in members.values()]


def summed(counts: Iterable[Counts]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for one in counts:
        totals.update(one)
    return totals
