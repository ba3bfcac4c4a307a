"""Groups rows into optimizer steps and evaluation batches, and shares them among processes."""

import hashlib
import heapq
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import NDArray

from cings.batches.packing import (
    EvaluationBatch,
    EvaluationSet,
    Limits,
    PackedBatch,
    TrainingRow,
    TrainingSet,
    TrainingStep,
)
from cings.decoding.prompts import by_length


@dataclass(frozen=True)
class Rank:
    index: int = 0
    total: int = 1


@dataclass(frozen=True)
class TrainingSteps:
    """One epoch of optimizer steps. A step's rows and dropout depend on the seed and its number.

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

    def survey(self) -> TrainingSet:
        digest = hashlib.sha256(f"{self.global_batch_size} {self.seed}".encode())
        lengths, supervised = np.zeros(len(self.rows), int), 0
        for index, row in enumerate(self.rows):
            image = row.image.name if row.image else ""
            digest.update(row.ids.tobytes() + row.loss_mask.tobytes() + image.encode())
            lengths[index] = len(row.ids)
            supervised += _supervised_tokens(row)
        own_rows = math.ceil(min(self.global_batch_size, len(lengths)) / self.rank.total)
        steps = np.resize(lengths[self._order(epoch=0)], (len(self), own_rows))
        pass_tokens = max(lengths.max(), min(self.micro_batch_tokens, steps.sum(axis=1).max()))
        return TrainingSet(
            len(lengths),
            int(lengths.sum()),
            supervised,
            int(pass_tokens),
            int(lengths.max()),
            digest.hexdigest()[:16],
        )

    def __iter__(self) -> Iterator[TrainingStep]:
        epoch, first_step = self.position()
        order, size = self._order(epoch), self.global_batch_size
        for step in range(first_step, len(self)):
            rows = [self.rows[index] for index in order[step * size : (step + 1) * size]]
            seeds = np.random.SeedSequence([self.seed, epoch, step, self.rank.index])
            yield TrainingStep(
                micro_batches=self._own_share(rows),
                dropout_seed=int(seeds.generate_state(1)[0]),
                names=tuple(row.name for row in rows),
                tokens=_tokens(rows),
                supervised_tokens=sum(map(_supervised_tokens, rows)),
            )

    def _order(self, epoch: int) -> NDArray[np.int64]:
        return np.random.default_rng([self.seed, epoch]).permutation(len(self.rows))

    def _own_share(self, rows: list[TrainingRow]) -> tuple[PackedBatch, ...]:
        """All processes get equally many micro-batches, since a sharded pass needs them all."""
        rows = sorted(rows, key=lambda row: -len(row.ids))
        shares = [_grouped(one, self.micro_batch_tokens) for one in _dealt(rows, self.rank.total)]
        own = shares[self.rank.index]
        fillers = [[TrainingRow.filler(rows[0].ids[-1])]] * (max(map(len, shares)) - len(own))
        return tuple(map(PackedBatch.of, own + fillers))


def _supervised_tokens(row: TrainingRow) -> int:
    return int(row.loss_mask[1:].sum())


def pack(rows: Sequence[TrainingRow], budget: int) -> tuple[PackedBatch, ...]:
    return tuple(map(PackedBatch.of, _grouped(rows, budget)))


def _grouped(rows: Sequence[TrainingRow], budget: int) -> list[list[TrainingRow]]:
    """The fewest like groups that we find of at most `budget` tokens. A longer row goes alone."""
    alone = [[row] for row in rows if len(row.ids) > budget]
    rest = sorted((row for row in rows if len(row.ids) <= budget), key=lambda row: -len(row.ids))
    for number in count(math.ceil(_tokens(rest) / budget)):
        groups = _dealt(rest, number)
        if all(_tokens(group) <= budget for group in groups):
            break
    return alone + groups


def _dealt(rows: Sequence[TrainingRow], hands: int) -> list[list[TrainingRow]]:
    """Each row goes to the hand with the fewest tokens, so the longest should come first."""
    dealt: list[list[TrainingRow]] = [[] for _ in range(hands)]
    loads = [(0, hand) for hand in range(hands)]
    for row in rows:
        tokens, hand = loads[0]
        heapq.heapreplace(loads, (tokens + len(row.ids), hand))
        dealt[hand].append(row)
    return dealt


def _tokens(rows: Sequence[TrainingRow]) -> int:
    return sum(len(row.ids) for row in rows)


def unanswered(dataset: EvaluationSet, answered: Collection[str]) -> Iterator[EvaluationBatch]:
    """Batches are formed before answered rows are left out, so resuming changes no batch."""
    for group in by_length(dataset.prompts, dataset.limits.batch):
        prompts = (dataset.prompts[n] for n in group)
        if left := tuple(prompt for prompt in prompts if prompt.example.id not in answered):
            yield EvaluationBatch(left, dataset.limits, dataset=dataset.name, pool=dataset.prompts)


class EvaluationBatches:
    """This process's batches. Empty ones even out the count, so that no row is asked twice."""

    def __init__(self, batches: Sequence[EvaluationBatch], rank: Rank) -> None:
        own = list(batches[rank.index :: rank.total])
        count = max(1, math.ceil(len(batches) / rank.total))
        self._batches = own + [EvaluationBatch((), Limits(1, 1, 1))] * (count - len(own))

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[EvaluationBatch]:
        return iter(self._batches)
