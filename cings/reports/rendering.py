"""What the page and the plots share: their templates, which escape all text, and the colours."""

from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from cings.benchmarks.capmas import POSITIONS
from cings.data.predictions import Prediction
from cings.reports import figures
from cings.scoring.scores import Scores

# Okabe and Ito's colours, which stay distinct under colour blindness, after grey for the baseline.
_COLOURS = ("#8a9099", "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#c9bd2a")
_CHARACTERS_PER_TEXT = 2_000
_PASSAGES_SHOWN = 30


def colours_of(runs: Iterable[str]) -> dict[str, str]:
    return dict(zip(runs, cycle(_COLOURS)))


def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("cings.reports", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "score": figures.score,
        "change": figures.change,
        "interval": figures.interval,
        "clipped": _clipped,
        "pieces": _pieces,
        "count": "{:,}".format,
    }
    environment.globals["passages_shown"] = _PASSAGES_SHOWN
    return environment


def _clipped(text: str) -> str:
    hidden = len(text) - _CHARACTERS_PER_TEXT
    return text if hidden <= 0 else f"{text[:-hidden]}… ({hidden:,} more characters)"


def _pieces(row: Prediction) -> list[tuple[str, bool]]:
    """They make up the answer, and each says whether it is unsupported."""
    pieces, end = [], 0
    for one in row.support.spans if row.support else ():
        pieces += [(row.prediction[end : one.start], False)]
        pieces += [(row.prediction[one.start : (end := one.end)], True)]
    return [*pieces, (row.prediction[end:], False)]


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
