"""`study`: runs what a grid still lacks, and writes its report."""

from collections.abc import Sequence
from functools import partial

from rich.console import Console
from rich.table import Table as TerminalTable

from cings.errors import CingsError
from cings.reports import figures
from cings.reports.study_report import write_report
from cings.runtime.locks import owning
from cings.studies.jobs import JobGraph
from cings.studies.running import in_waves, run_in_turn
from cings.studies.sheets import Sheets
from cings.studies.study import Study
from cings.studies.tables import Table, papers_table
from cings_cli.job import check_options, run_job, take_over_from_slurm
from cings_cli.parser import Parser, path
from cings_cli.terminal import printable


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    options = _parser(command, description).parse_args(arguments)
    take_over_from_slurm()
    files = list(map(path, options.config))
    study = Study.read(files)
    papers_table(study)
    graph, sheets = JobGraph(study, options.root), Sheets(options.scores)
    pending = [] if options.report_only else graph.pending(sheets.has)
    for job in pending:
        check_options(job)
    if options.dry_run:
        for number, wave in enumerate(in_waves(pending), start=1):
            print(f"# wave {number}", *dict.fromkeys(job.command_line for job in wave), sep="\n")
        return

    failed = run_in_turn(pending, partial(run_job, in_process=options.in_process))
    for job in graph.tests:
        sheets.keep(job)
    folder = options.out or options.root / "+".join(file.stem for file in files)
    with owning(folder):
        tables = write_report(study, graph, sheets, folder)
    for table in tables:
        _print_table(table)
    print(f"The report is in {folder / 'report.html'}.")
    if failed:
        raise CingsError(
            f"{len(failed)} of {len(pending)} jobs failed or lack their input. The first is:\n"
            f"  {failed[0].command_line}\nThe same study carries on once that is put right."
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


def _parser(command: str, description: str) -> Parser:
    parser = Parser.of(command, description, "--config FILE [--config FILE ...] [options]")
    add = parser.add_argument
    add("--config", action="append", required=True, help="A study, then any overlays.")
    add("--root", type=path, default="runs/studies", help="Where studies share their runs.")
    add("--out", type=path, help="The report's folder. By default in the root.")
    add("--scores", type=path, help="A folder that keeps each test's scores in place of its run.")
    parser.add_switch("--dry_run", "--dry-run", help="Print the unfinished commands.")
    parser.add_switch("--report_only", help="Report what has finished, and run nothing.")
    parser.add_switch("--in_process", help="Save each job's start-up. For one device only.")
    return parser
