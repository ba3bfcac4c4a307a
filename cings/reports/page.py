"""A comparison as one HTML page, which loads nothing and runs no script."""

from collections import defaultdict
from collections.abc import Iterable

from jinja2 import Environment, PackageLoader, StrictUndefined

from cings.predictions import Prediction
from cings.reports import figures
from cings.reports.comparison import Comparison, DatasetComparison, is_right
from cings.scoring.bootstrap import CONFIDENCE, RESAMPLES

_ROWS_PER_GROUP = 100
_CHARACTERS_PER_TEXT = 2_000
# Okabe and Ito's colours, which stay distinct under colour blindness, after grey for the baseline.
_COLOURS = ("#8a9099", "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#c9bd2a")


def comparison_page(comparison: Comparison) -> str:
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
        "count": "{:,}".format,
        "clipped": _clipped,
        "by_who_is_right": _by_who_is_right,
        "reach": _reach,
    }
    environment.tests["right"] = is_right
    return environment.get_template("comparison.html.jinja").render(
        runs=comparison.runs,
        datasets=comparison.datasets,
        colours={run.name: _COLOURS[n % len(_COLOURS)] for n, run in enumerate(comparison.runs)},
        confidence=CONFIDENCE,
        resamples=RESAMPLES,
        rows_per_group=_ROWS_PER_GROUP,
    )


def _clipped(text: str) -> str:
    hidden = len(text) - _CHARACTERS_PER_TEXT
    return text if hidden <= 0 else f"{text[:-hidden]}… ({hidden:,} more characters)"


def _by_who_is_right(
    rows: Iterable[dict[str, Prediction]],
) -> list[tuple[str, list[dict[str, Prediction]]]]:
    """Grouped, so that a run's few losses are not buried under its many gains."""
    groups = defaultdict(list)
    for row in rows:
        groups[", ".join(run for run, answer in row.items() if is_right(answer))].append(row)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def _reach(dataset: DatasetComparison) -> float:
    """How far from zero the plot of a dataset's intervals must extend."""
    found = (found for run in dataset.differences.values() for found in run.values() if found)
    return 1.1 * max([1.0, *(abs(end) for one in found for end in (one.low, one.high))])
