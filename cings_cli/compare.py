"""`compare`: runs side by side, in the terminal and as a page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from cings.errors import CingsError
from cings.reports import figures
from cings.reports.comparison import TRADE_OFF, Average, Comparison, DatasetComparison, compare_runs
from cings.reports.page import comparison_page
from cings.reports.requirements import Requirement
from cings.reports.runs import read_runs
from cings.reports.verdict import RunVerdict, verdicts_of
from cings.runtime.storage import lock_beside, locked, write_json, write_text
from cings.scoring.scores import CONFIDENCE
from cings_cli.terminal import printable

_STYLES = {"better": "green", "worse": "red", "unclear": "dim", TRADE_OFF: "yellow"}
_MOST_COLUMNS = 4


def compare(
    *runs: Path, out: Path | None = None, gate: bool = False, require: Sequence[str] = ()
) -> None:
    """
    Args:
        runs: Tested run folders, the baseline first, or single datasets as in RUN/eval/NAME.
        out: The folder for report.html and report.json.
        gate: Exit with 1 if the last run is worse on any measure, or too few rows could show that.
        require: Exit with 1 unless the last run meets these, as in 'accuracy>=80' or
            'DATASET/unsupported_rate<=5'.
    """
    if len(runs) < 1 + gate:
        raise CingsError(f"Name at least {'two run folders' if gate else 'one run folder'}.")
    requirements = list(map(Requirement.parse, require))
    comparison = compare_runs(read_runs(runs))
    verdicts = verdicts_of(comparison)
    if out:
        overall = {run: asdict(verdict) for run, verdict in verdicts.items()}
        with locked(out, lock_beside(out / "report.html")):
            write_text(out / "report.html", comparison_page(comparison, verdicts))
            write_json(out / "report.json", comparison.as_json() | {"verdicts": overall})
    _print(comparison, verdicts)
    if out:
        print(f"The report is in {out / 'report.html'}.")

    failures = [one for requirement in requirements for one in requirement.failures(comparison)]
    if gate:
        last = verdicts[comparison.runs[-1].name]
        failures += [*last.losses, *last.doubts]
    if failures:
        raise CingsError("\n".join(["The run does not pass.", *map(printable, failures)]))
    if gate or requirements:
        print("The run passes.")


def _print(comparison: Comparison, verdicts: Mapping[str, RunVerdict]) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    for dataset in comparison.datasets:
        console.print(printable(f"{dataset.name}, {dataset.rows:,} rows"), style="bold")
        console.print(_table(dataset))
        console.print("".join(f"{printable(note)}\n" for note in dataset.notes), style="dim")
    if average := comparison.average:
        console.print(printable(f"Average of {', '.join(average.of)}"), style="bold")
        console.print(_average_table(average), "")
    if verdicts:
        console.print(f"Brackets hold {CONFIDENCE}% paired bootstrap intervals.")
    for run, verdict in verdicts.items():
        title = printable(f"{run} beside {verdict.baseline}: {verdict.outcome}")
        console.print(f"\n{title}", style=f"bold {_STYLES.get(verdict.outcome, '')}")
        for reason in verdict.reasons:
            console.print(f"- {printable(reason)}", soft_wrap=True)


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
