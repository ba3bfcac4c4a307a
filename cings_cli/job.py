"""One of a study's jobs, in a process of its own: `python -m cings_cli.job LOCK ARGUMENT…`."""

import gc
import hashlib
import io
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from cings import __version__
from cings.errors import CingsError
from cings.runtime.storage import default_cache_folder, write_bytes
from cings_cli.dispatch import main

if TYPE_CHECKING:
    from cings.studies.jobs import Job


def take_over_from_slurm() -> None:
    """Under SLURM, Lightning would wait for the allocation's tasks instead of starting its own."""
    if os.environ.get("SLURM_PROCID", "0") != "0":
        raise CingsError("A study starts its own ranks. Run it as one task, without srun.")
    os.environ.pop("SLURM_NTASKS", None)


def check_options(job: "Job") -> None:
    """Parses a job's options, so that a typo in the last job shows before the first runs.

    That takes importing Lightning, so a job that has passed is remembered. Its folder's name
    changes with its configs.
    """
    digest = hashlib.sha256(repr((__version__, job.arguments)).encode()).hexdigest()
    passed = default_cache_folder() / "checked-jobs" / digest[:32]
    if job.step == "prepare" or passed.exists():  # The former run first, or nearly.
        return
    with redirect_stdout(io.StringIO()):
        if not _succeeds([*job.arguments, "--print_config"]):
            raise CingsError(f"That is in the study's `{job.step}` step. Nothing has run.")
    with suppress(OSError):
        write_bytes(passed, b"")


def run_job(job: "Job", in_process: bool) -> bool:
    """The job's own process holds the lock, since it may outlive a study that is killed."""
    lock = job.folder.with_name(f".{job.folder.name}.lock")
    with FileLock(lock), redirect_stdout(sys.stderr):
        if job.is_finished or in_process:
            gc.collect()  # The model of the job before is held by a cycle.
            return job.is_finished or (_succeeds(job.arguments) and job.is_finished)
    command = [sys.executable, "-m", __name__, str(lock), *job.arguments]
    # `python -m` would look in the working directory first, where a user may have a callbacks.py.
    search_path = filter(None, (str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")))
    environment = os.environ | {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(search_path)}
    done = subprocess.run(command, stdout=sys.__stderr__, env=environment, check=False)
    return done.returncode == 0 and job.is_finished


def _succeeds(arguments: Sequence[str]) -> bool:
    try:
        main(arguments)
    except SystemExit as stop:
        if isinstance(stop.code, int) and stop.code > 128:  # a signal, which is for the study too
            raise
        return not stop.code
    return True


if __name__ == "__main__":
    sys.path.append(str(Path.cwd()))  # Users' own modules are still found, after ours.
    # Lightning starts this again for each further device.
    with FileLock(sys.argv[1]) if os.environ.get("LOCAL_RANK", "0") == "0" else nullcontext():
        main(sys.argv[2:])
