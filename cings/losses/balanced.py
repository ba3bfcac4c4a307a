"""Cross-entropy for a mix of short answers, refusals and long replies."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cings.batches.packing import PackedBatch, TrainingStep
from cings.errors import require_at_least
from cings.losses.loss import Loss, Model


@dataclass
class Balanced(Loss):
    """A row's first target counts in full, and its others together as `tokens` at most.

    So a few long replies cannot outweigh many short answers. A plain mean over each row would do
    that too, but the first token decides between an answer and a refusal, and would then count
    for less in whichever is longer.
    """

    tokens: float = 8

    def __post_init__(self) -> None:
        require_at_least(1, "The balanced loss's tokens", self.tokens)

    def __call__(self, model: Model, batch: PackedBatch) -> Tensor:
        rows = batch.target_rows
        others = rows.new_zeros(len(batch.rows)).index_add(0, rows, torch.ones_like(rows))[rows] - 1
        is_first = rows.diff(prepend=rows.new_full([1], -1)) > 0
        return model(batch) * torch.where(is_first, 1.0, (self.tokens / others).clamp(max=1))

    def divisor(self, step: TrainingStep) -> float:
        return len(step.names)
