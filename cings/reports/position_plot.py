"""How true a caption's claims are, by how late they come: the paper's figure 5."""

from collections.abc import Mapping
from typing import NamedTuple

from cings.reports.rendering import colours_of, templates
from cings.scoring.rules.capmas import POSITIONS
from cings.scoring.scores import Scores


class _Point(NamedTuple):
    column: int
    accuracy: float
    claims: int


def position_plot(runs: Mapping[str, Scores], colours: Mapping[str, str] | None = None) -> str:
    """An SVG with a line for each run, or nothing if no run has judged claims."""
    lines = {
        run: [
            _Point(column, scores[f"position_{place}"], scores[f"position_{place}_claims"])
            for column, place in enumerate(POSITIONS)
            if f"position_{place}" in scores
        ]
        for run, scores in runs.items()
    }
    if not any(lines.values()):
        return ""
    template = templates().get_template("position.svg.jinja")
    return template.render(lines=lines, positions=POSITIONS, colours=colours or colours_of(runs))
