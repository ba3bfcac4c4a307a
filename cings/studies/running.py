"""The order in which a study's jobs run."""

import logging
from collections.abc import Callable, Sequence

from cings.studies.jobs import Job

logger = logging.getLogger("cings")


def run_in_turn(pending: Sequence[Job], succeeds: Callable[[Job], bool]) -> list[Job]:
    """Returns the jobs that failed, and those that were not tried because they needed one."""
    failed: list[Job] = []
    for number, job in enumerate(pending, start=1):
        if any(needed in failed for needed in job.needs):
            failed.append(job)
            continue
        logger.info("Job %d of %d: %s", number, len(pending), job.command_line)
        if not succeeds(job):
            failed.append(job)
    return failed


def in_waves(pending: Sequence[Job]) -> list[list[Job]]:
    """A wave's jobs need only those of earlier waves, so they may run at the same time."""
    waves: dict[Job, int] = {}
    for job in pending:
        waves[job] = 1 + max((waves.get(needed, 0) for needed in job.needs), default=0)
    return [[job for job in pending if waves[job] == wave] for wave in sorted(set(waves.values()))]
