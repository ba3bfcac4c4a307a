"""Groups rows into optimizer steps, and divides each step among ranks and micro-batches."""

import hashlib
import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count, pairwise

import numpy as np
from numpy.typing import NDArray

from cings.batches.packing import PackedBatch, RowGroup, TrainingRow, TrainingStep
from cings.layout.roles import Role
from cings.runtime.ranks import Rank

# A larger micro-batch gains nothing on a CPU, and on a GPU less than a row's padding costs.
USUAL_MICRO_BATCH_TOKENS = 2048


@dataclass(frozen=True)
class EpochSummary:
    """`largest_share` is about the most tokens that one rank gets in a step.

    `digest` is equal only for steps that learn the same from the same rows, however divided.
    """

    rows: int
    steps: int
    tokens: int
    supervised_tokens: int
    largest_share: int
    longest_row: int
    digest: str


@dataclass(frozen=True)
class TrainingSteps:
    """One epoch of optimizer steps. A step's rows and dropout depend on the seed and its number.

    `position` gives the epoch and the step within it at which to start, so a resumed run
    carries on where it stopped. A `padded` micro-batch costs its longest row for each row.
    """

    groups: Sequence[RowGroup]
    global_batch_size: int
    micro_batch_tokens: int
    seed: int
    rank: Rank
    position: Callable[[], tuple[int, int]]
    padded: bool = False

    def __len__(self) -> int:
        return math.ceil(len(self.groups) / self.global_batch_size)

    def __iter__(self) -> Iterator[TrainingStep]:
        epoch, first_step = self.position()
        order = self._order(epoch)
        steps = (self._step(order, epoch, number) for number in range(first_step, len(self)))
        for step, following in pairwise(chain(steps, [None])):
            assert step
            yield replace(step, next_images=following.images) if following else step

    def summary(self) -> EpochSummary:
        digest = hashlib.sha256(f"{self.global_batch_size} {self.seed}".encode())
        lengths, supervised = np.zeros(len(self.groups), int), 0
        for index, group in enumerate(self.groups):
            for array in (*(row.ids for row in group), *(row.loss_mask for row in group)):
                digest.update(array.tobytes())
            for image in group[0].image.each if group[0].image else ():
                digest.update(image.name.encode())
            lengths[index] = _length(group)
            supervised += sum(len(_target_roles(row)) for row in group)
        rows_per_rank = math.ceil(min(self.global_batch_size, len(lengths)) / self.rank.total)
        shares = np.resize(lengths[self._order(epoch=0)], (len(self), rows_per_rank))
        largest = rows_per_rank * lengths.max() if self.padded else shares.sum(axis=1).max()
        return EpochSummary(
            len(lengths),
            len(self),
            int(lengths.sum()),
            supervised,
            int(max(lengths.max(), largest)),
            int(lengths.max()),
            digest.hexdigest()[:16],
        )

    def _order(self, epoch: int) -> NDArray[np.int64]:
        return np.random.default_rng([self.seed, epoch]).permutation(len(self.groups))

    def _step(self, order: NDArray[np.int64], epoch: int, number: int) -> TrainingStep:
        size = self.global_batch_size
        groups = [self.groups[index] for index in order[number * size : (number + 1) * size]]
        seeds = np.random.SeedSequence([self.seed, epoch, number, self.rank.index])
        roles = np.concatenate(list(map(_target_roles, chain(*groups))))
        return TrainingStep(
            micro_batches=self._own_share(groups, self.micro_batch_tokens),
            dropout_seed=int(seeds.generate_state(1)[0]),
            names=tuple(group[0].name for group in groups),
            tokens=sum(map(_length, groups)),
            targets_by_role={role: int((roles == role).sum()) for role in Role},
            within=partial(self._own_share, groups),
        )

    def _own_share(self, groups: list[RowGroup], budget: int) -> tuple[PackedBatch, ...]:
        """All ranks get equally many micro-batches, since a sharded forward pass needs them all."""
        groups = sorted(groups, key=_length, reverse=True)
        shares = _balanced(groups, self.rank.total)
        divide = _padded_batches if self.padded else _micro_batches
        by_rank = [divide(share, budget) for share in shares]
        own, filler = by_rank[self.rank.index], TrainingRow.filler(groups[0][-1].ids[-1])
        return tuple(map(PackedBatch.of, own + [[filler]] * (max(map(len, by_rank)) - len(own))))


def pack(rows: Sequence[TrainingRow], budget: int, padded: bool) -> tuple[PackedBatch, ...]:
    divide = _padded_batches if padded else _micro_batches
    return tuple(map(PackedBatch.of, divide([(row,) for row in rows], budget)))


def _padded_batches(groups: Sequence[RowGroup], budget: int) -> list[list[TrainingRow]]:
    """Rows of similar length go together, in at most `budget` positions with their padding."""
    batches: list[list[TrainingRow]] = []
    width = 0
    for group in sorted(groups, key=_longest, reverse=True):
        is_short = 4 * _longest(group) < 3 * width
        room = min(budget, USUAL_MICRO_BATCH_TOKENS) if is_short else budget
        if not batches or (len(batches[-1]) + len(group)) * width > room:
            batches.append([])
            width = _longest(group)
        batches[-1] += group
    return batches


def _micro_batches(groups: Sequence[RowGroup], budget: int) -> list[list[TrainingRow]]:
    """Adds micro-batches until none has more than `budget` tokens. A longer row goes alone."""
    alone = [[group] for group in groups if _length(group) > budget]
    rest = sorted((one for one in groups if _length(one) <= budget), key=_length, reverse=True)
    for number in count(math.ceil(sum(map(_length, rest)) / budget)):
        parts = _balanced(rest, number)
        if all(sum(map(_length, part)) <= budget for part in parts):
            break
    return [list(chain(*part)) for part in alone + parts]


def _balanced(groups: Sequence[RowGroup], number: int) -> list[list[RowGroup]]:
    """Each group goes to the part with the fewest tokens, so the longest should come first."""
    parts: list[list[RowGroup]] = [[] for _ in range(number)]
    loads = [(0, part) for part in range(number)]
    for group in groups:
        tokens, part = loads[0]
        heapq.heapreplace(loads, (tokens + _length(group), part))
        parts[part].append(group)
    return parts


def _length(group: RowGroup) -> int:
    return sum(len(row.ids) for row in group)


def _longest(group: RowGroup) -> int:
    return max(len(row.ids) for row in group)


def _target_roles(row: TrainingRow) -> NDArray[np.uint8]:
    return row.roles[1:][row.loss_mask[1:]]
