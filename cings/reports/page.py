"""A comparison as one HTML page, which loads nothing and runs no script."""

from collections import defaultdict
from collections.abc import Mapping

from markupsafe import Markup

from cings.data.predictions import Prediction
from cings.reports.comparison import Comparison, DatasetComparison
from cings.reports.rendering import colours_of, position_plot, templates
from cings.reports.verdict import RunVerdict
from cings.scoring.scores import CONFIDENCE, RESAMPLES
from cings.scoring.tasks import RULES, VLM_RULES

_ROWS_PER_GROUP = 100


def comparison_page(comparison: Comparison, verdicts: Mapping[str, RunVerdict]) -> str:
    environment, colours = templates(), colours_of(run.name for run in comparison.runs)
    environment.filters |= {
        "by_who_is_right": _by_who_is_right,
        "reach": _reach,
        "attention_plots": _attention_plots,
        "position_plot": lambda dataset: Markup(position_plot(dataset.scores, colours)),
    }
    environment.tests["showing"] = lambda dataset, key: key in (m.key for m in dataset.measures)
    return environment.get_template("comparison.html.jinja").render(
        runs=comparison.runs,
        verdicts=verdicts,
        datasets=comparison.datasets,
        average=comparison.average,
        colours=colours,
        has_vlm_benchmarks=any(one.rules in VLM_RULES.values() for one in comparison.datasets),
        confidence=CONFIDENCE,
        resamples=RESAMPLES,
        rows_per_group=_ROWS_PER_GROUP,
    )


def _by_who_is_right(dataset: DatasetComparison) -> list[tuple[str, list[dict[str, Prediction]]]]:
    """Grouped, so that a run's few losses are not buried under its many gains."""
    groups = defaultdict(list)
    for row in dataset.disagreements:
        groups[", ".join(run for run in row if dataset.rules.is_right(row[run]))].append(row)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def _attention_plots(dataset: DatasetComparison) -> dict[str, dict[str, str]]:
    """By what is shown and then by run, so that one row's maps stand together, as in the paper."""
    if dataset.rules is not RULES["attention"]:
        return {}
    from cings.reports.attention_maps import attention_plots  # matplotlib is slow to import
    from cings.reports.drawing import data_url

    images: dict[str, dict[str, str]] = defaultdict(dict)
    for run, rows in dataset.answers.items():
        for name, png in attention_plots(rows).items():
            images[name][run] = data_url(png)
    return images


def _reach(dataset: DatasetComparison) -> float:
    """How far from zero the plot of a dataset's intervals must extend."""
    found = (found for run in dataset.differences.values() for found in run.values() if found)
    return 1.1 * max([1.0, *(abs(end) for one in found for end in (one.low, one.high))])
