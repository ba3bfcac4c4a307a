"""`compare`: runs side by side, in the terminal and as a page."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from cings.errors import CingsError
from cings.reports import figures
from cings.reports.comparison import TRADE_OFF, Average, DatasetComparison, compare_runs
from cings.reports.page import comparison_page
from cings.reports.runs import read_runs
from cings.runtime.storage import lock_beside, locked, write_json, write_text
from cings.scoring.scores import CONFIDENCE
from cings_cli.terminal import printable

_STYLES = {"better": "green", "worse": "red", "unclear": "dim", TRADE_OFF: "yellow"}
_MOST_COLUMNS = 4


def compare(*runs: Path, out: Path | None = None) -> None:
    """
    Args:
        runs: Tested run folders, the baseline first, or single datasets as in RUN/eval/NAME.
        out: The folder for report.html and report.json.
    """
    if len(runs) < 2:
        raise CingsError("Name at least two run folders, the baseline first.")
    comparison = compare_runs(read_runs(runs))
    if out:
        with locked(out, lock_beside(out / "report.html")):
            write_text(out / "report.html", comparison_page(comparison))
            write_json(out / "report.json", comparison.as_json())

    console = Console(markup=False, emoji=False, highlight=False)
    for dataset in comparison.datasets:
        console.print(printable(f"{dataset.name}, {dataset.rows:,} rows"), style="bold")
        console.print(_table(dataset))
        console.print("".join(f"{printable(note)}\n" for note in dataset.notes), style="dim")
    if average := comparison.average:
        console.print(printable(f"Average of {', '.join(average.of)}"), style="bold")
        console.print(_average_table(average), "")
    console.print(f"Brackets hold {CONFIDENCE}% paired bootstrap intervals.")
    if out:
        print(f"The report is in {out / 'report.html'}.")


def _table(dataset: DatasetComparison) -> Table:
    """A run has a line or, where the measures would not fit side by side, a column."""
    is_wide = len(dataset.measures) > _MOST_COLUMNS
    has_room = is_wide and len(dataset.scores) <= 2  # for an interval beside its difference
    lines = list(_lines(dataset, gap=" " if has_room else "\n"))
    headings, *rows = zip(*lines, strict=True) if is_wide else lines
    table = Table(box=None)
    for number, heading in enumerate(headings):
        table.add_column(heading, justify="right" if number else "left", overflow="fold")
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
