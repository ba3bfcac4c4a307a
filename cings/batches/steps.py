"""Groups rows into optimizer steps, and divides each step among ranks and micro-batches."""

import hashlib
import heapq
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, count, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cings.batches.packing import (
    PackedBatch,
    RowGroup,
    TrainingRow,
    TrainingStep,
    marked_rows,
    shared_lengths,
)
from cings.data.examples import Example
from cings.layout.roles import Role
from cings.runtime.distributed import Rank

GroupBy = Literal["none", "context", "image"]

# A larger micro-batch gains nothing on a CPU, and on a GPU less than a row's padding costs.
USUAL_MICRO_BATCH_TOKENS = 2048
_SAMPLED_STEPS = 32  # from which the share of computed tokens is estimated


def group_keys(examples: Iterable[Example], by: GroupBy) -> NDArray[np.int64]:
    """A number for each row. One that has no context, or no image, gets a number to itself."""

    def key(number: int, example: Example) -> int:
        passages = [str(passage) for turn in example.turns for passage in turn.passages]
        shared = passages if by == "context" else example.images
        digest = hashlib.sha256(repr(shared or number).encode()).digest()
        return int.from_bytes(digest[:7])

    return np.fromiter((key(*numbered) for numbered in enumerate(examples)), np.int64)


def grouped_steps(keys: NDArray[np.int64], size: int, seed: int) -> list[NDArray[np.int64]]:
    """Each step's rows: whole groups, up to `size` rows. Only a larger group is divided."""
    random = np.random.default_rng(seed)
    shuffled = random.permutation(len(keys))
    rows = shuffled[np.argsort(keys[shuffled], kind="stable")]
    groups = np.split(rows, np.flatnonzero(np.diff(keys[rows])) + 1)
    parts = [
        group[start : start + size] for group in groups for start in range(0, len(group), size)
    ]

    steps: list[list[NDArray[np.int64]]] = []
    with_room = defaultdict[int, list[int]](list)  # the steps that have so many rows free
    for part in (parts[number] for number in random.permutation(len(parts))):
        room = next((free for free in range(len(part), size) if with_room[free]), size)
        if room == size:
            with_room[size].append(len(steps))
            steps.append([])
        steps[step := with_room[room].pop()].append(part)
        with_room[room - len(part)].append(step)
    return list(map(np.concatenate, steps))


@dataclass(frozen=True)
class EpochSummary:
    """`largest_share` is about the most tokens that one rank computes in a step.

    `digest` is equal only for steps that learn the same from the same rows, however divided.
    `computed_share` is about what shared prefixes leave of the `tokens`.
    """

    rows: int
    steps: int
    tokens: int
    supervised_tokens: int
    largest_share: int
    longest_row: int
    digest: str
    computed_share: float = 1.0


class _Bundle(NamedTuple):
    """Rows that stay in one micro-batch, and how many tokens they take to compute."""

    groups: tuple[RowGroup, ...]
    tokens: int

    @property
    def rows(self) -> RowGroup:
        return tuple(chain(*self.groups))


@dataclass(frozen=True)
class TrainingSteps:
    """One epoch of optimizer steps. A step's rows and dropout depend on the seed and its number.

    `position` gives the epoch and the step within it at which to start, so a resumed run
    carries on where it stopped. A `padded` micro-batch costs its longest row for each row.
    Rows that have the same one of the `group_keys` stay in one step.
    """

    groups: Sequence[RowGroup]
    global_batch_size: int
    micro_batch_tokens: int
    seed: int
    rank: Rank
    position: Callable[[], tuple[int, int]]
    padded: bool = False
    shares_prefixes: bool = False
    group_keys: NDArray[np.int64] | None = None

    def __len__(self) -> int:
        return len(self._grouped) or math.ceil(len(self.groups) / self.global_batch_size)

    def __iter__(self) -> Iterator[TrainingStep]:
        epoch, first_step = self.position()
        rows = self._rows_of_steps(epoch)
        steps = (self._step(rows[n], epoch, n) for n in range(first_step, len(self)))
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
        for step in self._grouped:
            digest.update(step.tobytes())

        steps = self._rows_of_steps(epoch=0)
        computed_share = self._computed_share(steps)
        rows_per_rank = math.ceil(min(self.global_batch_size, len(lengths)) / self.rank.total)
        shares = np.resize(lengths[np.concatenate(steps)], (len(self), rows_per_rank))
        largest = rows_per_rank * lengths.max() if self.padded else shares.sum(axis=1).max()
        return EpochSummary(
            len(lengths),
            len(self),
            int(lengths.sum()),
            supervised,
            int(max(lengths.max(), largest * computed_share)),
            int(lengths.max()),
            digest.hexdigest()[:16],
            computed_share,
        )

    @cached_property
    def _grouped(self) -> list[NDArray[np.int64]]:
        """Each step's rows, if rows are grouped. Every epoch has these steps, in another order."""
        keys = self.group_keys
        return [] if keys is None else grouped_steps(keys, self.global_batch_size, self.seed)

    def _rows_of_steps(self, epoch: int) -> list[NDArray[np.int64]]:
        random, size = np.random.default_rng([self.seed, epoch]), self.global_batch_size
        if self._grouped:
            return [self._grouped[number] for number in random.permutation(len(self))]
        return np.split(random.permutation(len(self.groups)), range(size, len(self.groups), size))

    def _step(self, rows: NDArray[np.int64], epoch: int, number: int) -> TrainingStep:
        groups = [self.groups[index] for index in rows]
        seeds = np.random.SeedSequence([self.seed, epoch, number, self.rank.index])
        roles = np.concatenate(list(map(_target_roles, chain(*groups))))
        bundles = _longest_first(self._bundles(groups, self.micro_batch_tokens))
        shares = _balanced(bundles, self.rank.total)
        filler = [TrainingRow.filler(bundles[0].rows[-1].ids[-1])]
        by_rank = [_divided(share, self.micro_batch_tokens, self.padded) for share in shares]
        # All ranks get equally many micro-batches, since a sharded forward pass needs them all.
        own = by_rank[self.rank.index]
        own = own + [filler] * (max(map(len, by_rank)) - len(own))
        return TrainingStep(
            micro_batches=tuple(map(PackedBatch.of, own)),
            dropout_seed=int(seeds.generate_state(1)[0]),
            names=tuple(group[0].name for group in groups),
            tokens=sum(map(_length, groups)),
            targets_by_role={role: int((roles == role).sum()) for role in Role},
            within=partial(self._divided_anew, shares[self.rank.index], filler),
        )

    def _computed_share(self, steps: list[NDArray[np.int64]]) -> float:
        if self.padded or not self.shares_prefixes:
            return 1.0
        sampled = [[self.groups[index] for index in step] for step in steps[:_SAMPLED_STEPS]]
        bundles = chain(*(self._bundles(step, self.micro_batch_tokens) for step in sampled))
        return sum(one.tokens for one in bundles) / sum(map(_length, chain(*sampled)))

    def _divided_anew(
        self, share: list[_Bundle], filler: list[TrainingRow], budget: int
    ) -> tuple[PackedBatch, ...]:
        """Divides this rank's rows under a smaller budget, without a word to the other ranks."""
        groups = [group for bundle in share for group in bundle.groups]
        if not groups:
            return (PackedBatch.of(filler),)
        batches = _divided(self._bundles(groups, budget), budget, self.padded)
        return tuple(map(PackedBatch.of, batches))

    def _bundles(self, groups: list[RowGroup], budget: int) -> list[_Bundle]:
        return _bundles(groups, budget, self.shares_prefixes and not self.padded, self.rank.total)


def training_steps(
    rows: Sequence[TrainingRow], trainer: Any, global_batch_size: int
) -> TrainingSteps:
    """For a DataModule of your own, whose model pads the rows of a micro-batch."""
    sizes, groups = (global_batch_size, USUAL_MICRO_BATCH_TOKENS), [(row,) for row in rows]
    return TrainingSteps(
        groups, *sizes, global_seed(), Rank.of(trainer), position_in(trainer), True
    )


def global_seed() -> int:
    """That of `seed_everything`, or 0."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


def position_in(trainer: Any) -> Callable[[], tuple[int, int]]:
    """For `TrainingSteps`. Without a running Trainer, each iteration is the next epoch."""
    epochs = count()

    def position() -> tuple[int, int]:
        if not (trainer and trainer.state.status == "running"):
            return next(epochs), 0
        epoch, step = divmod(trainer.global_step, int(trainer.num_training_batches))
        return 0 if trainer.overfit_batches else epoch, step

    return position


def pack(
    rows: Sequence[TrainingRow], budget: int, padded: bool, shares_prefixes: bool = False
) -> tuple[PackedBatch, ...]:
    shares = bool(rows) and shares_prefixes and not padded
    bundles = _bundles([(row,) for row in rows], budget, shares, ranks=1)
    return tuple(map(PackedBatch.of, _divided(bundles, budget, padded)))


def _bundles(groups: list[RowGroup], budget: int, shares: bool, ranks: int) -> list[_Bundle]:
    """Groups that begin alike go together, as far as the budget and the balance allow."""
    if not shares:
        return [_Bundle((group,), _length(group)) for group in groups]
    order, skips = shared_lengths(marked_rows(group[0] for group in groups))
    alone = [_computed_tokens(group) for group in groups]
    fair_share = (sum(alone) - sum(skips)) / ranks
    bundles: dict[int, _Bundle] = {}  # by the number of the first group
    first = order[0]
    for number, skip in zip(order, skips, strict=True):
        joined = bundles[first].tokens + alone[number] - skip if skip else math.inf
        if joined <= min(budget, alone[first] + fair_share):
            bundles[first] = _Bundle((*bundles[first].groups, groups[number]), int(joined))
        else:
            bundles[first := number] = _Bundle((groups[number],), alone[number])
    return [bundles[number] for number in sorted(bundles)]


def _divided(bundles: Sequence[_Bundle], budget: int, padded: bool) -> list[list[TrainingRow]]:
    return (_padded_batches if padded else _micro_batches)(bundles, budget)


def _padded_batches(bundles: Sequence[_Bundle], budget: int) -> list[list[TrainingRow]]:
    """Rows of similar length go together, in at most `budget` positions with their padding."""
    batches: list[list[TrainingRow]] = []
    width = 0
    for group in sorted((bundle.rows for bundle in bundles), key=_longest, reverse=True):
        is_short = 4 * _longest(group) < 3 * width
        room = min(budget, USUAL_MICRO_BATCH_TOKENS) if is_short else budget
        if not batches or (len(batches[-1]) + len(group)) * width > room:
            batches.append([])
            width = _longest(group)
        batches[-1] += group
    return batches


def _micro_batches(bundles: Sequence[_Bundle], budget: int) -> list[list[TrainingRow]]:
    """Adds micro-batches until none has more than `budget` tokens. A longer row goes alone."""
    alone = [[bundle] for bundle in bundles if bundle.tokens > budget]
    rest = _longest_first([bundle for bundle in bundles if bundle.tokens <= budget])
    for number in count(math.ceil(sum(bundle.tokens for bundle in rest) / budget)):
        parts = _balanced(rest, number)
        if all(sum(bundle.tokens for bundle in part) <= budget for part in parts):
            break
    return [[row for bundle in part for row in bundle.rows] for part in alone + parts]


def _balanced(bundles: Sequence[_Bundle], number: int) -> list[list[_Bundle]]:
    """Divides the bundles into parts of similar size. They should come longest first."""
    parts: list[list[_Bundle]] = [[] for _ in range(number)]
    loads = [(0, part) for part in range(number)]
    for bundle in bundles:
        tokens, part = loads[0]
        heapq.heapreplace(loads, (tokens + bundle.tokens, part))
        parts[part].append(bundle)
    return parts


def _longest_first(bundles: Sequence[_Bundle]) -> list[_Bundle]:
    return sorted(bundles, key=lambda bundle: bundle.tokens, reverse=True)


def _computed_tokens(group: RowGroup) -> int:
    return _length(group) - (sum(shared_lengths(marked_rows(group))[1]) if len(group) > 1 else 0)


def _length(group: RowGroup) -> int:
    return sum(len(row.ids) for row in group)


def _longest(group: RowGroup) -> int:
    return max(len(row.ids) for row in group)


def _target_roles(row: TrainingRow) -> NDArray[np.uint8]:
    return row.roles[1:][row.loss_mask[1:]]
