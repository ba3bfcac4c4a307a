"""Groups rows into optimizer steps and evaluation batches, and shares them among processes."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cings.batches import EvaluationBatch, PackedBatch, Prompt, TrainingRow, TrainingStep

_PROMPT_TOKENS_PER_BATCH = 16_384


@dataclass(frozen=True)
class Rank:
    index: int = 0
    total: int = 1


@dataclass(frozen=True)
class TrainingSteps:
    """One epoch of optimizer steps. A step's rows depend on the seed and its number alone.

    `position` gives the epoch and the step within it at which to start, so a resumed run
    carries on where it stopped.
    """

    rows: Sequence[TrainingRow]
    global_batch_size: int
    micro_batch_tokens: int
    seed: int
    rank: Rank
    position: Callable[[], tuple[int, int]]

    def __len__(self) -> int:
        return math.ceil(len(self.rows) / self.global_batch_size)

    @property
    def digest(self) -> str:
        """Equal only for steps that learn the same from the same rows, however they are divided."""
        digest = hashlib.sha256(f"{self.global_batch_size} {self.seed}".encode())
        for row in self.rows:
            picture = row.picture.name if row.picture else ""
            digest.update(row.ids.tobytes() + row.loss_mask.tobytes() + picture.encode())
        return digest.hexdigest()[:16]

    def __iter__(self) -> Iterator[TrainingStep]:
        epoch, first_step = self.position()
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.rows))
        for start in range(first_step * self.global_batch_size, len(order), self.global_batch_size):
            rows = [self.rows[index] for index in order[start : start + self.global_batch_size]]
            yield self._step(rows)

    def _step(self, rows: list[TrainingRow]) -> TrainingStep:
        rows.sort(key=lambda row: -len(row.ids))
        # A process without rows must still join the backward pass, so it gets one without loss.
        filler = rows[-1]._replace(loss_mask=np.zeros_like(rows[-1].loss_mask))
        own = rows[self.rank.index :: self.rank.total] or [filler]
        return TrainingStep(
            micro_batches=pack(own, self.micro_batch_tokens),
            tokens=sum(len(row.ids) for row in rows),
            supervised_tokens=sum(int(row.loss_mask[1:].sum()) for row in rows),
        )


def pack(rows: Sequence[TrainingRow], budget: int) -> tuple[PackedBatch, ...]:
    """Micro-batches of at most `budget` tokens. A longer row goes alone."""
    groups: list[list[TrainingRow]] = []
    room = 0
    for row in rows:
        if len(row.ids) > room:
            groups.append([])
            room = budget
        groups[-1].append(row)
        room -= len(row.ids)
    return tuple(map(PackedBatch.of, groups))


def by_length(prompts: Sequence[Prompt], max_rows: int) -> list[list[int]]:
    """Indices of prompts of like length, longest first, so that lack of memory shows at once."""
    groups: list[list[int]] = []
    capacity = 0
    for index in sorted(range(len(prompts)), key=lambda index: -len(prompts[index].tokens.ids)):
        if not groups or len(groups[-1]) >= capacity:
            groups.append([])
            capacity = min(max_rows, _PROMPT_TOKENS_PER_BATCH // len(prompts[index].tokens.ids))
        groups[-1].append(index)
    return groups


class EvaluationBatches:
    """This process's batches. Empty ones even out the count, so that no row is asked twice."""

    def __init__(self, batches: Sequence[EvaluationBatch], rank: Rank) -> None:
        own = list(batches[rank.index :: rank.total])
        count = max(1, math.ceil(len(batches) / rank.total))
        self._batches = own + [EvaluationBatch(())] * (count - len(own))

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[EvaluationBatch]:
        return iter(self._batches)
