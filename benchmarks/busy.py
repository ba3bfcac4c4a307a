"""Shows how training and answering slow down beside other programs, with and without our setting.

python -m benchmarks.busy
"""

import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from statistics import fmean
from unittest import mock

from lightning.pytorch import Callback

from benchmarks.measure import cings, print_header, print_row
from benchmarks.speed.record import read_timing

_ROUNDS = 3
_SETTINGS = {"ours": {}, "OpenMP's default": {"GOMP_SPINCOUNT": "300000"}}
_COMMANDS = {
    "Training": ("fit", "--data.global_batch_size=1", "--trainer.max_steps=2"),
    "Answering": ("predict", "--data.limit=1", "--model.max_new_tokens=32"),
}


class Rivals(Callback):
    """Busy programs, which run only during the loop, so that loading does not wait for them."""

    def __init__(self, count: int) -> None:
        self._count, self._running = count, ExitStack()

    def on_train_start(self, *_: object) -> None:
        for _number in range(self._count):
            rival = subprocess.Popen([sys.executable, "-c", "while 1: pass"])
            self._running.callback(self._running.enter_context(rival).kill)

    def on_train_end(self, *_: object) -> None:
        self._running.close()

    def on_predict_start(self, *_: object) -> None:
        self.on_train_start()

    def on_predict_end(self, *_: object) -> None:
        self._running.close()

    def on_exception(self, *_: object) -> None:
        self._running.close()


def _speed(folder: Path, kind: str, rivals: int) -> float:
    cings(
        *_COMMANDS[kind],
        "--model.pretrained=HuggingFaceTB/SmolLM2-135M",
        f"--data.path={folder}/train.jsonl",
        f"--trainer.default_root_dir={folder}/{kind}",
        "--trainer.accelerator=cpu",
        "--trainer.enable_checkpointing=false",
        "--overwrite",
        "--trainer.callbacks+=benchmarks.busy.Rivals",
        f"--trainer.callbacks.count={rivals}",
        f"--trainer.callbacks+=benchmarks.speed.recorders.{kind}",
        f"--trainer.callbacks.folder={folder}",
    )
    return read_timing(folder / "timing.json").speed


if __name__ == "__main__":
    cores, speeds = len(os.sched_getaffinity(0)), defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        cings("synthesize", "facts", "--out", scratch)
        for _, kind, rivals, name in product(range(_ROUNDS), _COMMANDS, (0, 2 * cores), _SETTINGS):
            with mock.patch.dict(os.environ, _SETTINGS[name]):
                speeds[kind, rivals, name].append(_speed(Path(scratch), kind, rivals))
    print_header("work", "busy programs", "setting", "speed, against OpenMP's default when idle")
    for (kind, rivals, name), found in speeds.items():
        ratios = [a / b for a, b in zip(found, speeds[kind, 0, "OpenMP's default"], strict=True)]
        print_row(kind, rivals, name, f"{fmean(ratios):.2f} [{min(ratios):.2f}, {max(ratios):.2f}]")
