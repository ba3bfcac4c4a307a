"""A study's main figures along one axis of its grid, with the paper's beside them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from cings.reports.drawing import drawing
from cings.reports.rendering import colours_of
from cings.studies.estimates import AVERAGE
from cings.studies.study import Study
from cings.studies.tables import Table

_MOST_PANELS = 9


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
