"""Runs cings and its peer in turn, each time in a fresh process, and checks that they agree."""

import json
import math
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from benchmarks.speed.record import Timing, read_job, read_timing
from benchmarks.speed.workloads import Workload

OURS = "cings"
# By whether the run is in bf16, whose rounding depends on how rows are batched.
_LOSS_TOLERANCE = {False: 1e-3, True: 0.02}
# In bf16, a near tie that falls the other way changes all the rest of an answer.
_LEAST_EQUAL_FIRST_WORDS = 0.75


class Contest:
    def __init__(self, workload: Workload, folder: Path, options: Sequence[str]) -> None:
        self._workload = workload
        self._folder = folder
        self._options = options
        self.ours: dict[str, list[Timing]] = defaultdict(list)
        self.theirs: dict[str, list[Timing]] = defaultdict(list)
        self.borrowing: Timing | None = None  # the fastest peer, with our memory settings

    def run_round(self) -> None:
        """After the first round, only the settings that the table turns on run again."""
        is_first, work = not self.ours, self._workload
        for name, more in {OURS: [], **work.variants}.items():
            if is_first and name in work.primed:
                self._cings(more)
            self.ours[name].append(self._cings(more))
            self._check(name, self.ours[name][-1])
        for name in work.settings if is_first else self._worth_repeating():
            if timing := self._peer(name):
                self.theirs[name].append(timing)
        if is_first and read_job(self._folder / "job.json").device == "cpu":
            self.borrowing = self._peer(self.fastest, "--borrow")

    @property
    def fastest(self) -> str:
        """A quantised model is shown, but is another model."""
        settings = self._workload.settings
        alike = (name for name in self.theirs if settings[name].get("weights") != "q8_0")
        return max(alike, key=lambda name: fmean(run.speed for run in self.theirs[name]))

    @property
    def leanest(self) -> str:
        return min(self.theirs, key=lambda name: fmean(run.peak_gb for run in self.theirs[name]))

    def _worth_repeating(self) -> list[str]:
        is_training = self._workload.command[0] == "fit"
        wanted = (*self._workload.always, self.fastest, *[self.leanest] * is_training)
        return [name for name in self.theirs if name in wanted]

    def _cings(self, more: Sequence[str]) -> Timing:
        recorder = "Training" if self._workload.command[0] == "fit" else "Answering"
        steps = self._workload.steps
        timing = self._run(
            "run",
            *self._workload.command,
            *more,
            f"--trainer.default_root_dir={self._folder}/run",
            "--trainer.devices=1",
            "--overwrite",
            f"--trainer.callbacks+=benchmarks.speed.recorders.{recorder}",
            f"--trainer.callbacks.folder={self._folder}",
            *([f"--trainer.callbacks.steps={steps}"] if steps else []),
            *self._options,
        )
        assert timing
        return timing

    def _peer(self, name: str, *flags: str) -> Timing | None:
        settings = dict(self._workload.settings[name])
        peer = (self._folder, settings.pop("peer", self._workload.peer), json.dumps(settings))
        if timing := self._run("benchmarks.speed.peer", *peer, *flags, may_not_fit=True):
            self._check(" ".join([name, *flags]), timing)
        return timing

    def _run(self, *arguments: object, may_not_fit: bool = False) -> Timing | None:
        command = [sys.executable, "-m", *map(str, arguments)]
        start = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True)
        seconds = time.perf_counter() - start
        if may_not_fit and "OutOfMemoryError" in done.stderr:
            print(f"Out of memory: {arguments[-1]}", file=sys.stderr)
            return None
        if done.returncode:
            sys.exit(f"{done.stderr}\n{' '.join(command)} ended with {done.returncode}.")
        timing = read_timing(self._folder / "timing.json")
        if not self._workload.is_whole:
            return timing
        tokens = sum(len(row["input_ids"]) for row in read_job(self._folder / "job.json").rows)
        operations = timing.operations * tokens / timing.tokens
        return replace(timing, tokens=tokens, seconds=seconds - timing.aside, operations=operations)

    def _check(self, name: str, timing: Timing) -> None:
        bf16 = read_job(self._folder / "job.json").bf16
        agreed = agreement(self.ours[OURS][0].results, timing.results, bf16 or timing.is_rounded)
        figures = f"{timing.speed:,.0f} tokens/s, {timing.peak_gb:.1f} GB, {agreed}"
        print(f"{self._folder.name}, {name}: {figures}", file=sys.stderr, flush=True)


def agreement(ours: Sequence[float | str], theirs: Sequence[float | str], bf16: bool) -> str:
    """How near the results are. The benchmark stops if they are not of the same work."""
    pairs = list(zip(ours, theirs, strict=False))
    if isinstance(ours[0], str):
        share = sum(own == other for own, other in pairs) / len(ours)
        begin_alike = sum(str(own).split()[:1] == str(other).split()[:1] for own, other in pairs)
        agrees = begin_alike >= _LEAST_EQUAL_FIRST_WORDS * len(ours) if bf16 else share == 1
        words = f"{share:.0%} equal answers"
    else:
        gaps = [abs(float(other) / float(own) - 1) for own, other in pairs] or [math.inf]
        agrees = all(gap <= _LOSS_TOLERANCE[bf16] for gap in gaps)
        words = f"losses within {max(gaps):.2%}"
    if not agrees:
        sys.exit(f"The two sides do not do the same work: {words}.\n{ours}\n{theirs}")
    return words
