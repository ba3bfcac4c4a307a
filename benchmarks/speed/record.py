"""What one timed process leaves behind for the next, and for the table."""

from __future__ import annotations

import json
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from cings.runtime.devices import peak_memory_gb

WARM_UP_STEPS = 1
IGNORED = -100  # transformers' label for a token without loss


@dataclass(frozen=True)
class Timing:
    """`results` are each step's loss, or each row's answer. `tokens` are the timed, real ones."""

    results: list[Any]
    tokens: int
    seconds: float
    peak_gb: float
    operations: float = 0.0  # in the matrix products of the timed work; only cings counts its own
    is_rounded: bool = False  # more coarsely than the job's precision
    aside: float = 0.0  # seconds that the process spent on the benchmark's own checks and counts

    @classmethod
    def taken(cls, results: list[Any], tokens: int, seconds: float, device: torch.device) -> Timing:
        return cls(results, tokens, seconds, peak_memory_gb(device))

    @property
    def speed(self) -> float:
        return self.tokens / self.seconds


@dataclass(frozen=True)
class Job:
    """All that cings was given, down to the token ids, so that a peer does the very same work.

    A row has `input_ids`, perhaps an `image` file, and `labels` or else `uninformed_ids`.
    """

    model: str
    device: str
    bf16: bool
    rows: list[dict[str, Any]]
    batch_size: int
    settings: dict[str, Any] = field(default_factory=dict)
    folder: str = ""  # for what a peer saves


def now(device: torch.device) -> float:
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


def write(record: Timing | Job, path: Path) -> None:
    path.write_text(json.dumps(asdict(record)))


def read_timing(path: Path) -> Timing:
    return Timing(**json.loads(path.read_bytes()))


def read_job(path: Path) -> Job:
    return Job(**json.loads(path.read_bytes()))
