"""Runs the GPU tests and a short benchmark, with no network, and writes one report.

python -m benchmarks.gpu_check

Without a GPU it rehearses on the CPU, which shows only that the checks themselves run here.
"""

import argparse
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import psutil
import torch

from cings.runtime.storage import readable_size, write_text

_TEST_SECONDS, _ALL_SECONDS, _SECONDS_TO_END = 400, 560, 10
_LIBRARIES = ("torch", "transformers", "lightning", "peft")
_OPTIONAL = ("datasets", "open_clip", "trl", "liger_kernel")
_BYTES_FOR_1B = 70e9


@dataclass(frozen=True)
class _Part:
    title: str
    status: int | None  # None if its time ran out
    seconds: float
    printed: str

    @property
    def verdict(self) -> str:
        words = {0: "passed", None: "ran out of time"}.get(self.status, "failed")
        return f"{self.title}: {words}, after {self.seconds:.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/gpu-check.md"), help="The report.")
    out = parser.parse_args().out
    on_gpu, start = torch.cuda.is_available(), time.monotonic()
    tests = [
        "pytest",
        "tests/gpu",
        "-v",
        "-rs",
        "--tb=short",
        "--disable-warnings",
        "--durations=3",
    ]
    tests += ["-p", "no:cacheprovider", *["--rehearse"] * (not on_gpu)]
    parts = [_run("Tests", tests, _TEST_SECONDS)]
    write_text(out, _report(parts))  # in case the machine is taken away
    with tempfile.TemporaryDirectory() as folder:
        left = _ALL_SECONDS - (time.monotonic() - start)
        parts.append(_run("Benchmark", _benchmark(on_gpu, folder), left))
    write_text(out, _report(parts))
    print(*(part.verdict for part in parts), _where(), f"The report is in {out}.", sep="\n")
    sys.exit(any(part.status != 0 for part in parts))


def _benchmark(on_gpu: bool, folder: str) -> list[str]:
    """Training and answering beside the peer's default, on a model with random weights."""
    is_large = on_gpu and torch.cuda.get_device_properties(0).total_memory > _BYTES_FOR_1B
    model, batch = ("1b", 64) if is_large else ("135m", 16) if on_gpu else ("toy", 4)
    command = ["benchmarks.speed", "squad", "qa", "--only", "default", f"--folder={folder}"]
    sizes = [f"--model={model}", f"--batch={batch}", f"--answered_rows={12 * batch}"]
    return [*command, *sizes, "--steps=5", "--rounds=1"]


def _run(title: str, module: list[str], seconds: float) -> _Part:
    print(f"{title}, for at most {seconds:.0f} s.", flush=True)
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONUNBUFFERED": "1"}
    start, status = time.monotonic(), None
    with tempfile.TemporaryFile("w+", encoding="utf-8") as log:
        command = [sys.executable, "-m", *module]
        process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT, env=offline)
        try:
            status = process.wait(seconds)
        except psutil.TimeoutExpired:
            started = process.children(recursive=True)
            process.send_signal(signal.SIGINT)  # on which pytest prints the failures so far
            psutil.wait_procs([process], _SECONDS_TO_END)
            for one in (*started, process):
                with suppress(psutil.NoSuchProcess):
                    one.kill()
        log.seek(0)
        return _Part(title, status, time.monotonic() - start, log.read().strip())


def _where() -> str:
    if not torch.cuda.is_available():
        return "There is no GPU here, so this was a rehearsal on the CPU."
    gpu = torch.cuda.get_device_properties(0)
    return (
        f"This ran on {torch.cuda.device_count()} of {gpu.name}, with "
        f"{readable_size(gpu.total_memory)} each and CUDA {torch.version.cuda}."
    )


def _report(parts: list[_Part]) -> str:
    releases = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    absent = ", ".join(name for name in _OPTIONAL if not find_spec(name)) or "none"
    head = f"Python {platform.python_version()}, {releases}. Absent: {absent}."
    sections = [f"## {part.verdict}\n\n```\n{part.printed}\n```" for part in parts]
    return "\n\n".join(["# GPU check", f"{_where()} {head}", *sections]) + "\n"


if __name__ == "__main__":
    main()
