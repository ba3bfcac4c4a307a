"""Direct preference optimisation, as in FactTune."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from cings.batches.packing import PackedBatch, TrainingStep
from cings.errors import CingsError
from cings.layout.roles import Role
from cings.losses.loss import Loss, Model
from cings.runtime.devices import to_device


@dataclass
class Dpo(Loss):
    """Prefers each row's response to its rejected one, more than the model did at the start.

    The starting model's margins are measured once, so no reference model is held or sharded.
    """

    beta: float = 0.1

    takes_pairs = True
    allows_dropout = False  # Its noise would drown a small difference between large sums.

    def __post_init__(self) -> None:
        if not self.beta > 0:
            raise CingsError(f"DPO's beta must be above 0, not {self.beta}.")

    def __call__(self, model: Model, batch: PackedBatch) -> Tensor:
        margins = _margins(model, batch)
        reference = torch.tensor([self._reference[pair] for pair in _digests(batch)])
        rewards = self.beta * (margins - to_device(reference, margins.device))
        self.report("reward_margin", rewards)
        self.report("reward_accuracy", 100 * (rewards > 0))
        return softplus(-rewards)  # -log sigmoid

    def divisor(self, step: TrainingStep) -> float:
        return len(step.names)

    def measure_start(self, model: Model, batches: Iterable[PackedBatch]) -> dict[str, float]:
        return {
            pair: margin
            for batch in batches
            for pair, margin in zip(_digests(batch), _margins(model, batch).tolist(), strict=True)
        }

    def begin(self, measured: Mapping[str, float]) -> None:
        self._reference = measured


def _margins(model: Model, batch: PackedBatch) -> Tensor:
    """log p(chosen) - log p(rejected), for each pair. A lone filler row makes none."""
    losses = model(batch)
    totals = losses.new_zeros(len(batch.lengths)).index_add(0, batch.target_rows, losses)
    chosen, rejected = totals[: len(totals) // 2 * 2].view(-1, 2).T
    return rejected - chosen


def _digests(batch: PackedBatch) -> Iterator[str]:
    """A name for each pair, which holds however the rows are divided among ranks."""
    for chosen, rejected in zip(batch.rows[::2], batch.rows[1::2], strict=False):
        image = chosen.image.name if chosen.image and Role.IMAGE in chosen.roles else ""
        ids = np.concatenate([chosen.ids, rejected.ids], dtype=np.int32)
        yield hashlib.sha256(ids.tobytes() + image.encode()).hexdigest()[:16]
