"""`study`: runs what a grid still lacks, and writes its report."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.table import Table as TerminalTable

from cings.errors import CingsError
from cings.reports import figures
from cings.runtime.storage import locked, shipped_configs
from cings.studies.estimates import Table, papers_table
from cings.studies.jobs import JobGraph, in_waves, run_in_turn
from cings.studies.scores import SavedScores
from cings.studies.study import Study
from cings_cli.job import check_options, run_job, take_over_from_slurm
from cings_cli.parser import path
from cings_cli.terminal import printable


def study(
    *,
    config: Sequence[str],
    root: Path = Path("runs/studies"),
    out: Path | None = None,
    scores: Path | None = None,
    dry_run: bool = False,
    report_only: bool = False,
    in_process: bool = False,
) -> None:
    """
    Args:
        config: A study, then any overlays.
        root: Where studies share their runs.
        out: The report's folder. By default in the root.
        scores: A folder that keeps each test's scores in place of its run.
        dry_run: Print the unfinished commands.
        report_only: Report what has finished, and run nothing.
        in_process: Save each job's start-up. For one device only.
    """
    take_over_from_slurm()
    files = [_own_or_shipped(path(name)) for name in config]
    plan = Study.read(files)
    papers_table(plan)
    graph, sheets = JobGraph(plan, root), SavedScores(scores)
    pending = [] if report_only else graph.pending(sheets.has)
    for job in pending:
        check_options(job)
    if dry_run:
        for number, wave in enumerate(in_waves(pending), start=1):
            print(f"# wave {number}", *dict.fromkeys(job.command_line for job in wave), sep="\n")
        return

    from cings.reports.study_report import write_report  # A dry run needs no matplotlib.

    failed = run_in_turn(pending, partial(run_job, in_process=in_process))
    for job in graph.tests:
        sheets.keep(job)
    folder = out or root / "+".join(file.stem for file in files)
    with locked(folder):
        tables = write_report(plan, graph, sheets, folder)
    for table in tables:
        _print_table(table)
    print(f"The report is in {folder / 'report.html'}.")
    if failed:
        raise CingsError(
            f"{len(failed)} of {len(pending)} jobs failed or lack their input. The first is:\n"
            f"  {failed[0].command_line}\nThe same study carries on once that is put right."
        )


def _own_or_shipped(file: Path) -> Path:
    """`init` copies no study, so outside a clone `configs/studies/` means the shipped ones."""
    shipped = shipped_configs().parent / file
    return (
        shipped
        if file.is_relative_to("configs/studies") and not file.exists() and shipped.exists()
        else file
    )


def _print_table(table: Table) -> None:
    """One line for each figure, since a study can have more columns than a terminal."""
    shown = TerminalTable(*map(printable, table.axes), "", box=None)
    for heading in ("mean", "interval"):
        shown.add_column(heading, justify="right")
    for levels, found in table.rows.items():
        for column in (column for column in table.columns if column in found):
            one = found[column]
            interval = f"{figures.score(one.low)} to {figures.score(one.high)}"
            shown.add_row(*map(printable, (*levels, column)), figures.score(one.mean), interval)
            levels = ("",) * len(levels)
    Console(markup=False, emoji=False, highlight=False).print(shown)
