"""`compare`: runs side by side, in the terminal and as a page."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from cings.errors import CingsError
from cings.reports.page import Report
from cings.reports.requirements import Requirement
from cings.runtime.storage import lock_beside, locked, write_json
from cings_cli.tables import print_report
from cings_cli.terminal import printable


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
    report = Report.of(runs)
    comparison, verdicts = report.comparison, report.verdicts
    print_report(report)
    if out:
        overall = {run: asdict(verdict) for run, verdict in verdicts.items()}
        with locked(out, lock_beside(out / "report.html")):
            report.write(out / "report.html")
            write_json(out / "report.json", comparison.as_json() | {"verdicts": overall})

    failures = [one for requirement in requirements for one in requirement.failures(comparison)]
    if gate:
        last = verdicts[comparison.runs[-1].name]
        failures += [*last.losses, *last.doubts]
    if failures:
        raise CingsError("\n".join(["The run does not pass.", *map(printable, failures)]))
    if gate or requirements:
        print("The run passes.")
