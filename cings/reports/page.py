"""The report on one run or several, and its page, which loads nothing and runs no script."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markupsafe import Markup

from cings.data.predictions import Prediction
from cings.reports.comparison import Comparison, DatasetComparison, compare_runs
from cings.reports.conditions import ConditionRow, audit_tables
from cings.reports.failures import Failures
from cings.reports.groups import Group, grouped
from cings.reports.rendering import colours_of, position_plot, templates
from cings.reports.runs import read_runs
from cings.reports.settings import differing_settings
from cings.reports.verdict import RunVerdict, verdicts_of
from cings.runtime.storage import write_text
from cings.scoring.scores import CONFIDENCE, RESAMPLES, Condition
from cings.scoring.tasks import RULES, VLM_RULES

logger = logging.getLogger("cings")

_ROWS_PER_GROUP = 100


@dataclass(frozen=True)
class Report:
    """`group_by` names, for a dataset, the user's field by which to slice its answers."""

    comparison: Comparison
    group_by: Mapping[str, str]

    @classmethod
    def of(cls, roots: Sequence[Path], group_by: Mapping[str, str] | None = None) -> "Report":
        return cls(compare_runs(read_runs(roots)), group_by or {})

    @cached_property
    def verdicts(self) -> dict[str, RunVerdict]:
        return verdicts_of(self.comparison)

    @cached_property
    def audits(self) -> dict[str, list[ConditionRow]]:
        return audit_tables(self.comparison)

    @cached_property
    def failures(self) -> dict[str, Failures]:
        """The last run's, on each dataset where some answer could fail."""
        run = self.comparison.runs[-1].name
        return {
            one.name: Failures.of(one, run)
            for one in self.comparison.datasets
            if run in one.answers and one.is_plain and one.condition is not Condition.NONE
        }

    @cached_property
    def groups(self) -> dict[str, list[Group]]:
        return {
            one.name: [
                Group.of(*pair) for pair in grouped(one.answers[one.baseline], field).items()
            ]
            for one in self.comparison.datasets
            if (field := self.group_by.get(one.name))
        }

    def reasons(self, run: str) -> list[str]:
        """Without a baseline, what failed says more than the verdict can."""
        is_alone = len(self.comparison.runs) == 1
        found = (f"{name}: {one}" for name, one in self.failures.items() if is_alone)
        return [*self.verdicts[run].reasons, *found]

    def write(self, path: Path) -> None:
        write_text(path, self._page())
        logger.info("The page is %s.", path)

    def _page(self) -> str:
        comparison = self.comparison
        environment, colours = templates(), colours_of(run.name for run in comparison.runs)
        environment.filters |= {
            "by_who_is_right": _by_who_is_right,
            "reach": _reach,
            "attention_plots": _attention_plots,
            "position_plot": lambda dataset: Markup(position_plot(dataset.scores, colours)),
        }
        environment.tests["showing"] = lambda dataset, key: key in (m.key for m in dataset.measures)
        return environment.get_template("report.html.jinja").render(
            report=self,
            runs=comparison.runs,
            datasets=comparison.datasets,
            average=comparison.average,
            settings=differing_settings(comparison.runs),
            audits=self.audits,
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
