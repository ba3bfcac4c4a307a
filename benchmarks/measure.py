"""Runs a cings command in fresh processes, and watches their memory from outside. Linux only."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_SECONDS_BETWEEN_LOOKS = 0.1


@dataclass(frozen=True)
class Measured:
    """Peaks in GB. Only what cannot be paged back in from a file counts."""

    printed: str
    seconds: float
    largest_process: float
    all_processes: float


def cings(*arguments: object) -> Measured:
    command = [sys.executable, "-m", "run", *map(str, arguments)]
    largest = total = 0
    start = time.perf_counter()
    with tempfile.NamedTemporaryFile() as output:
        first = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        while first.poll() is None:
            with suppress(psutil.NoSuchProcess):
                usage = [one.memory_info() for one in (first, *first.children(recursive=True))]
                own = [memory.rss - memory.shared for memory in usage]
                largest, total = max(largest, *own), max(total, sum(own))
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        printed = Path(output.name).read_text("utf-8")
    if first.returncode:
        sys.exit(printed)
    return Measured(printed, time.perf_counter() - start, largest / 1e9, total / 1e9)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print_row(*names)
    print("|---" * len(names) + "|")
