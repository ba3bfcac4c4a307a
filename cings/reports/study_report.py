"""A study's one report: `report.html`, `report.json` and `plot.png`."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from cings.reports.drawing import data_url, drawing
from cings.reports.rendering import colours_of, position_plot, templates
from cings.runtime.storage import remove, write_bytes, write_json, write_text
from cings.scoring.scores import CONFIDENCE, RESAMPLES
from cings.studies.estimates import AVERAGE, Table, difference, estimate, our_table, papers_table
from cings.studies.jobs import JobGraph
from cings.studies.scores import SavedScores
from cings.studies.study import Study

logger = logging.getLogger("cings")

_MOST_PANELS = 9


_FORMAT_VERSION = 1
_CAVEATS = (
    "dropped_rows",
    "cut_rows",
    "unfinished_rows",
    "empty_rows",
    "unclear_rows",
    "unjudged_rows",
    "judge_failed_rows",
)


def study_plot(study: Study, ours: Table, paper: Table | None) -> bytes | None:
    """Panels for the columns that the study chooses, or else for the averages, or else for all."""
    chosen = [column for column in study.panels if column in ours.columns]
    averages = [column for column in ours.columns if column.startswith(AVERAGE)]
    if not (columns := (chosen or averages or ours.columns)[:_MOST_PANELS]):
        return None
    x, as_lines = study.plot.get("x") or ours.axes[-1], study.plot.get("kind") == "lines"
    has_twin = paper and x in paper.axes and set(columns) & set(paper.columns)
    tables = [ours, paper] if paper and has_twin else [ours]
    across = len(tables) if has_twin else min(3, len(columns))
    panels = [(table, column) for column in columns for table in tables]
    down = -(-len(panels) // across)
    with drawing(9 if across > 1 else 6, 3 * down) as result:
        grid = result.figure.subplots(
            down, across, squeeze=False, sharey="row" if has_twin else False
        )
        for axes in grid.flat:
            axes.set_visible(False)
        for axes, (table, column) in zip(grid.flat, panels, strict=False):
            if column in table.columns:
                axes.set(visible=True, title=f"{table.title}: {column}", xlabel=x)
                _draw(axes, table, column, table.axes.index(x), as_lines)
    return result.png


def _draw(axes: Axes, table: Table, column: str, x: int, as_lines: bool) -> None:
    places = list(dict.fromkeys(levels[x] for levels in table.rows))
    varying = [
        n for n in range(len(table.axes)) if n != x and len({row[n] for row in table.rows}) > 1
    ]

    def series_of(levels: Sequence[str]) -> str:
        return ", ".join(levels[n] for n in varying)

    colours = colours_of(dict.fromkeys(map(series_of, table.rows)))
    width = 0.8 / len(colours)
    for number, (name, colour) in enumerate(colours.items()):
        points = [
            (places.index(levels[x]), found.mean, found.mean - found.low, found.high - found.mean)
            for levels, figures in table.rows.items()
            if series_of(levels) == name and (found := figures.get(column))
        ]
        if not points:  # The legend would show it in another's colour.
            continue
        at, means, *errors = np.reshape(points, (-1, 4)).T
        style = {"yerr": np.clip(errors, 0, None), "color": colour, "label": name or None}
        if as_lines:
            axes.errorbar(at, means, marker="o", capsize=3, **style)  # type: ignore[arg-type]
        else:
            bars = axes.bar(at - 0.4 + (number + 0.5) * width, means, 0.92 * width, **style)  # type: ignore[arg-type]
            axes.bar_label(bars, fmt="%.1f", size=7 if len(places) * len(colours) <= 8 else 6)
    axes.set_xticks(range(len(places)), places)
    if len("".join(places)) > 36:
        axes.set_xticklabels(places, rotation=20, ha="right", rotation_mode="anchor")
    axes.margins(y=0.12)
    if varying:
        axes.legend(fontsize=8, loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=2)


def write_report(study: Study, graph: JobGraph, sheets: SavedScores, folder: Path) -> list[Table]:
    """Writes the report's three files, and returns its tables."""
    results = [estimate(cell, study.measures, sheets) for cell in graph.cells]
    ours, paper = our_table("Ours", study, results), papers_table(study)
    paired = [difference(*pair, study.measures, sheets) for pair in graph.pairs()]
    differences = our_table("Differences", study, paired)
    found = {column for result in results for column in result.estimates}
    for dataset, _, key in (name.rpartition(" ") for name in study.measures):
        keys = {one for name, one in found if dataset in ("", name)}
        if key not in keys and any(
            result.scores and (not dataset or dataset in result.scores) for result in results
        ):
            logger.warning("No run has the measure %r.", f"{dataset} {key}".strip())
    plot = study_plot(study, ours, paper)
    captions = {
        ", ".join(one.levels.values()): one.scores["capmas"]
        for one in results
        if "capmas" in one.scores
    }
    cells = [
        row
        | {
            "seeds": result.seeds,
            "runs": list(dict.fromkeys(str(job.folder) for jobs in cell.tests for job in jobs)),
            "rows": sum(scores["rows"] for scores in result.scores.values()),
            "caveats": {
                key: total
                for key in _CAVEATS
                if (total := sum(one.get(key, 0) for one in result.scores.values()))
            },
        }
        for row, result, cell in zip(ours.as_json(), results, graph.cells, strict=True)
    ]
    page = (
        templates()
        .get_template("study.html.jinja")
        .render(
            study=study,
            ours=ours,
            differences=differences,
            paper=paper,
            cells=cells,
            plot=plot and data_url(plot),
            positions=Markup(position_plot(captions)),
            confidence=CONFIDENCE,
            resamples=RESAMPLES,
        )
    )
    write_text(folder / "report.html", page)
    if plot:
        write_bytes(folder / "plot.png", plot)
    else:
        remove(folder / "plot.png")
    content = {
        "format_version": _FORMAT_VERSION,
        "title": study.title,
        "note": study.note,
        "confidence": CONFIDENCE,
        "cells": cells,
        "differences": differences.as_json(),
        "paper": study.paper,
    }
    write_json(folder / "report.json", content)
    return [ours, differences] if differences.columns else [ours]
