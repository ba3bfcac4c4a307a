"""A report in the terminal: its tables, and then its verdicts."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from cings.errors import counted_rows
from cings.reports import figures
from cings.reports.comparison import TRADE_OFF, Average, DatasetComparison
from cings.reports.conditions import ConditionRow
from cings.reports.groups import Group
from cings.reports.page import Report
from cings.reports.verdict import Outcome
from cings.scoring.scores import CONFIDENCE
from cings_cli.terminal import printable

_STYLES = {"better": "green", "worse": "red", "unclear": "dim"}
_STYLES |= dict.fromkeys([TRADE_OFF, Outcome.TRADE_OFF], "yellow")
_MOST_COLUMNS = 4


def print_report(report: Report) -> None:
    console, comparison = Console(markup=False, emoji=False, highlight=False), report.comparison
    audits = report.audits
    for name, conditions in audits.items():
        console.print(printable(name), style="bold")
        console.print(_audit_table(conditions), "")
    for dataset in comparison.datasets:
        if not (audits and dataset.condition):
            console.print(printable(f"{dataset.name}, {counted_rows(dataset.rows)}"), style="bold")
            console.print(_table(dataset))
            if groups := report.groups.get(dataset.name):
                console.print("", _groups_table(report.group_by[dataset.name], groups))
            console.print("".join(f"{printable(note)}\n" for note in dataset.notes), style="dim")
    if average := comparison.average:
        console.print(printable(f"Average of {', '.join(average.of)}"), style="bold")
        console.print(_average_table(average), "")
    if audits or report.groups or len(comparison.runs) > 1:
        paired = "paired " if len(comparison.runs) > 1 else ""
        console.print(f"Brackets hold {CONFIDENCE}% {paired}bootstrap intervals.\n")
    for run, verdict in report.verdicts.items():
        title = printable(f"{verdict.title(run)}: {verdict.outcome}")
        console.print(title, style=f"bold {_STYLES.get(verdict.outcome, '')}")
        for reason in report.reasons(run):
            console.print(f"- {printable(reason)}", soft_wrap=True)


def _audit_table(conditions: Sequence[ConditionRow]) -> Table:
    table = _headed("condition", "rows", "measure", "score", "refused", "unsupported")
    for one in conditions:
        unsupported = "" if one.name == "none" else figures.score(one.entry.get("unsupported_rate"))
        refused, rows = figures.score(one.entry.get("refusal_rate")), f"{one.entry['rows']:,}"
        table.add_row(
            one.name, rows, one.measure.label, figures.share(one.figure), refused, unsupported
        )
    return table


def _groups_table(field: str, groups: Sequence[Group]) -> Table:
    table = _headed(printable(field), "answers", "unsupported", "refused")
    for name, scores, unsupported in groups:
        refused = figures.score(scores.get("refusal_rate"))
        table.add_row(printable(name), f"{scores['rows']:,}", figures.share(unsupported), refused)
    return table


def _headed(*headings: str | Text) -> Table:
    table = Table(box=None, pad_edge=False)
    for number, heading in enumerate(headings):
        table.add_column(heading, justify="right" if number else "left", overflow="fold")
    return table


def _table(dataset: DatasetComparison) -> Table:
    """A run has a line or, where the measures would not fit side by side, a column."""
    is_wide = len(dataset.measures) > _MOST_COLUMNS
    has_room = is_wide and len(dataset.scores) <= 2  # for an interval beside its difference
    lines = list(_lines(dataset, gap=" " if has_room else "\n"))
    headings, *rows = zip(*lines, strict=True) if is_wide else lines
    table = _headed(*headings)
    for row in rows:
        table.add_row(*row)
    return table


def _lines(dataset: DatasetComparison, gap: str) -> Iterator[list[Text]]:
    yield list(map(Text, ("run", *(measure.label for measure in dataset.measures), "words")))
    keys = (*(measure.key for measure in dataset.measures), "answer_words")
    for name, scores in dataset.scores.items():
        yield [Text(printable(name)), *(Text(figures.score(scores.get(key))) for key in keys)]
        if differences := dataset.differences.get(name):
            found = ((measure, differences[measure.key]) for measure in dataset.measures)
            cells = (
                Text(
                    f"{figures.change(one)}{gap}{figures.interval(one)}",
                    _STYLES.get(dataset.verdict(name, measure), ""),
                )
                for measure, one in found
            )
            yield [Text(printable(f"  vs {dataset.baseline}"), "dim"), *cells, Text()]


def _average_table(average: Average) -> Table:
    table = Table(box=None, show_header=False)
    for name, score in average.scores.items():
        found = average.differences.get(name)
        change = f"{figures.change(found)} {figures.interval(found)}" if found else ""
        style = _STYLES.get(average.verdict(name), "")
        table.add_row(Text(printable(name)), figures.score(score), Text(change, style))
    return table
