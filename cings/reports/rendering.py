"""What the page and the plots share: their templates, which escape all text, and the colours."""

from collections.abc import Iterable
from itertools import cycle

from jinja2 import Environment, PackageLoader, StrictUndefined

from cings.reports import figures

# Okabe and Ito's colours, which stay distinct under colour blindness, after grey for the baseline.
_COLOURS = ("#8a9099", "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#c9bd2a")
_CHARACTERS_PER_TEXT = 2_000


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
        "count": "{:,}".format,
    }
    return environment


def _clipped(text: str) -> str:
    hidden = len(text) - _CHARACTERS_PER_TEXT
    return text if hidden <= 0 else f"{text[:-hidden]}… ({hidden:,} more characters)"
