"""`study`: runs what a grid still lacks, and writes its report."""

import argparse
import logging
import shlex
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table as TerminalTable

from cings.errors import CingsError
from cings.reports import figures
from cings.reports.study_report import write_report
from cings.studies.jobs import Job, JobGraph
from cings.studies.sheets import Sheets
from cings.studies.study import Study
from cings.studies.tables import Table, papers_table
from cings_cli.job import check_options, run_job, take_over_from_slurm
from cings_cli.prerequisites import program_name
from cings_cli.terminal import printable

logger = logging.getLogger("cings")


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    options = _parser(command, description).parse_args(arguments)
    take_over_from_slurm()
    study = Study.read(options.config)
    papers_table(study)
    graph, sheets = JobGraph(study, options.root), Sheets(options.scores)
    pending = [] if options.report_only else graph.pending(sheets.has)
    for job in pending:
        check_options(job)
    if options.dry_run:
        _print_commands(pending)
        return

    failed: list[Job] = []
    for number, job in enumerate(pending, start=1):
        if any(needed in failed for needed in job.needs):
            failed.append(job)
            continue
        logger.info("Job %d of %d: %s", number, len(pending), _command_line(job))
        if not run_job(job, options.in_process):
            failed.append(job)
    for job in graph.tests:
        sheets.keep(job)
    folder = options.out or options.root / "+".join(file.stem for file in options.config)
    for table in write_report(study, graph, sheets, folder):
        _print_table(table)
    print(f"The report is in {folder / 'report.html'}.")
    if failed:
        raise CingsError(
            f"{len(failed)} of {len(pending)} jobs failed or lack their input. The first is:\n"
            f"  {_command_line(failed[0])}\nThe same study carries on once that is put right."
        )


def _command_line(job: Job) -> str:
    return f"{program_name()} {shlex.join(job.arguments)}"


def _print_commands(pending: Sequence[Job]) -> None:
    """A shell script, in waves whose commands may run at the same time."""
    waves: dict[Job, int] = {}
    for job in pending:
        waves[job] = 1 + max((waves.get(needed, 0) for needed in job.needs), default=0)
    for wave in sorted(set(waves.values())):
        print(f"# wave {wave}")
        print("\n".join(dict.fromkeys(_command_line(job) for job in pending if waves[job] == wave)))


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


def _parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"cings {command}", description=description)
    add = parser.add_argument
    add("--config", type=Path, action="append", required=True, help="A study, then any overlays.")
    add("--root", type=Path, default=Path("runs/studies"), help="Where studies share their runs.")
    add(
        "--out",
        type=Path,
        help="The report's folder. By default in the root, named by the configs.",
    )
    add("--scores", type=Path, help="A folder that keeps each test's scores in place of its run.")
    add("--dry-run", "--dry_run", action="store_true", help="Print the unfinished commands.")
    add("--report_only", action="store_true", help="Report what has finished, and run nothing.")
    add("--in_process", action="store_true", help="Save each job's start-up. For one device only.")
    return parser
