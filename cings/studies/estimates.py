"""A cell's figures, or two cells' differences, with intervals over test rows and training seeds."""

import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from cings.errors import CingsError
from cings.scoring.questions import QUESTIONS
from cings.scoring.rules import clustered
from cings.scoring.scores import (
    RESAMPLES,
    Floats,
    Scores,
    condition_of,
    difference_of,
    is_percentage,
)
from cings.scoring.tasks import RULES, VLM_RULES
from cings.studies.jobs import GridCell, Job
from cings.studies.scores import SavedScores, TestScores
from cings.studies.study import Study

AVERAGE = "average"
# A study varies these itself, and shows one dataset under one name.
_VARIANT = re.compile(r"^general/|(-(no_context|(gold_)?top\d+|shuffled|attention))+$")

Column = tuple[str, str]  # a dataset and a measure
_Run = dict[str, TestScores]  # one seed's results in one cell, by dataset


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float
    by_seed: tuple[float, ...] = ()


@dataclass(frozen=True)
class CellResult:
    """`seeds` counts those whose runs have all finished. `scores` are the first one's, in full."""

    levels: dict[str, str]
    seeds: int
    estimates: dict[Column, Estimate]
    scores: dict[str, Scores]


def estimate(cell: GridCell, measures: Sequence[str], sheets: SavedScores) -> CellResult:
    """A measure is a key of `metrics.json`, for every dataset or as `DATASET KEY` for one."""
    return _result(cell.levels, [cell], measures, sheets)


def difference(
    cell: GridCell, other: GridCell, measures: Sequence[str], sheets: SavedScores
) -> CellResult:
    """`cell` minus `other`, paired by row and by seed."""
    levels = {
        axis: name if name == other.levels[axis] else f"{name} minus {other.levels[axis]}"
        for axis, name in cell.levels.items()
    }
    return _result(levels, [cell, other], measures, sheets)


def _result(
    levels: dict[str, str], cells: Sequence[GridCell], measures: Sequence[str], sheets: SavedScores
) -> CellResult:
    # A model that is not trained has the same jobs under every seed, and counts once.
    distinct = dict.fromkeys(zip(*(map(tuple, cell.tests) for cell in cells), strict=True))
    seeds = [
        [_run(jobs, sheets) for jobs in sides]
        for sides in distinct
        if all(sheets.has(job) for jobs in sides for job in jobs)
    ]
    if not seeds:
        return CellResult(levels, 0, {}, {})
    runs = [run for sides in seeds for run in sides]
    datasets = [name for name in runs[0] if all(name in run for run in runs)]
    series: dict[Column, Floats] = {}  # each [seeds, 1 + RESAMPLES]
    averaged: dict[str, list[Floats]] = defaultdict(list)
    for dataset in datasets:
        named = (one.rpartition(" ") for one in measures)
        keys = [key for where, _, key in named if where in ("", dataset)] or ["score"]
        own = [run[dataset] for run in runs]
        if len({sheet.ids_digest for sheet in own}) > 1:
            where = ", ".join(levels.values())
            raise CingsError(f"The runs of {where} were tested on different rows of {dataset}.")
        seed = zlib.crc32(dataset.encode())
        found = (
            _resampled(own, keys, seed) if own[0].counts else _approximated(own, len(cells), seed)
        )
        for key, figures in found.items():
            series[dataset, key] = figures[::2] - figures[1::2] if cells[1:] else figures
            averaged[key] += [series[dataset, key]] * _can_be_averaged(own[0])
    for key, parts in averaged.items():
        if len(parts) == len(datasets) > 1:
            series[AVERAGE, key] = np.mean(parts, axis=0)
    estimates = {column: one for column in series if (one := _over_seeds(series[column]))}
    scores = {name: sheet.scores for name, sheet in runs[0].items()}
    return CellResult(levels, len(seeds), estimates, scores)


def _can_be_averaged(sheet: TestScores) -> bool:
    """An audit's conditions ask the same questions, and one of them rewards a refusal."""
    is_audit = condition_of(sheet.scores) is not None
    return sheet.task not in VLM_RULES and is_percentage(sheet.scores) and not is_audit


def _run(jobs: Sequence[Job], sheets: SavedScores) -> _Run:
    found = [entry for job in jobs for entry in sheets.of(job).items()]
    names = [_VARIANT.sub("", name) for name, _ in found]
    run: _Run = {}
    for number, (short, (name, sheet)) in enumerate(zip(names, found, strict=True), start=1):
        label = short if names.count(short) == 1 else name
        run[f"{label}#{number}" if label in run else label] = sheet
    return run


def _over_seeds(figures: Floats) -> Estimate | None:
    """Each resample draws its own seeds, the same ones for every column."""
    drawn = np.random.default_rng(0).integers(len(figures), size=figures.shape)
    means = np.take_along_axis(figures, drawn, axis=0).mean(axis=0)
    found = difference_of(figures[:, 0].mean(), means[1:])
    if found is None:
        return None
    return Estimate(found.difference, found.low, found.high, tuple(figures[:, 0].tolist()))


def _resampled(sheets: Sequence[TestScores], keys: Sequence[str], seed: int) -> dict[str, Floats]:
    """For each key, [sheets, 1 + RESAMPLES]."""
    task, scores = RULES.get(sheets[0].task, QUESTIONS), sheets[0].scores
    clusters = next((sheet.clusters for sheet in sheets if sheet.clusters), ())
    figures = task.resampled([clustered(sheet.units, clusters) for sheet in sheets], seed)
    headline = scores.get("headline", "d_f1" if "d_f1" in scores else "accuracy")
    names = {key: headline if key == "score" else key for key in keys}
    return {
        key: np.stack([one[name] for one in figures])
        for key, name in names.items()
        if all(name in one for one in figures)
    }


def _approximated(sheets: Sequence[TestScores], sides: int, seed: int) -> dict[str, Floats]:
    """The harness's rows are each right or wrong. They are not kept, and so cannot be paired."""
    shares = np.array([[sheet.scores["score"] / 100] for sheet in sheets])
    spread = np.sqrt(np.clip(shares * (1 - shares), 0, None) / sheets[0].scores["rows"])
    spread *= is_percentage(sheets[0].scores)  # A perplexity's interval covers the seeds alone.
    noise = np.random.default_rng(seed).normal(size=(sides, 1 + RESAMPLES))
    noise[:, 0] = 0
    return {"score": 100 * (shares + spread * np.tile(noise, (len(sheets) // sides, 1)))}


@dataclass(frozen=True)
class Table:
    """A row is named by its level on each of `axes`. The paper's figures have no width."""

    title: str
    axes: list[str]
    columns: list[str]
    rows: dict[tuple[str, ...], dict[str, Estimate]]

    @property
    def averages_first(self) -> list[str]:
        """The columns for a page, where the last ones of a wide table are out of sight."""
        return sorted(self.columns, key=lambda one: not one.startswith(AVERAGE))

    def as_json(self) -> list[dict[str, Any]]:
        return [
            {
                "levels": dict(zip(self.axes, levels, strict=True)),
                "figures": {column: asdict(one) for column, one in figures.items()},
            }
            for levels, figures in self.rows.items()
        ]


def our_table(title: str, study: Study, results: Sequence[CellResult]) -> Table:
    def name(dataset: str, key: str) -> str:
        return dataset if key == "score" else f"{dataset} {key}"

    rows = {
        tuple(result.levels.values()): {
            name(*column): one for column, one in result.estimates.items()
        }
        for result in results
    }
    columns = dict.fromkeys(column for figures in rows.values() for column in figures)
    return Table(
        title, list(study.grid), sorted(columns, key=lambda one: one.startswith(AVERAGE)), rows
    )


def papers_table(study: Study) -> Table | None:
    """In the YAML, a row is a list: its levels on the paper's `axes`, and then its figures."""
    paper = study.paper
    if not paper.get("rows"):
        return None
    try:
        axes, columns = list(paper["axes"]), list(paper["columns"])
        rows = {
            tuple(map(str, row[: len(axes)])): {
                column: Estimate(float(value), float(value), float(value))
                for column, value in zip(columns, row[len(axes) :], strict=True)
            }
            for row in paper["rows"]
        }
        return Table(f"The paper's {paper['source']}", axes, columns, rows)
    except (KeyError, TypeError, ValueError) as error:
        form = "`source`, `axes`, `columns`, and `rows` with a value for each axis and column"
        raise CingsError(f"A study's `paper` needs {form}: {error!r}") from error
