"""Training rows, packed into micro-batches and steps, and the prefixes that rows share."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cings.data.images import LazyImage
from cings.layout.roles import Role
from cings.runtime.devices import to_device

Ids = NDArray[np.int64]
# Below this share of a row, the saving does not pay for the slower attention.
_LEAST_SHARE = 0.2


class TrainingRow(NamedTuple):
    """One conversation."""

    name: str
    ids: NDArray[np.int32]
    roles: NDArray[np.uint8]
    loss_mask: NDArray[np.bool_]
    image: LazyImage | None = None

    @classmethod
    def filler(cls, token: int) -> TrainingRow:
        """One token without loss, so that a rank with no rows can join in a forward pass."""
        return cls("filler", np.array([token], np.int32), np.zeros(1, np.uint8), np.zeros(1, bool))


# Rows that count as one towards the batch size and share a micro-batch, as a preference pair does.
RowGroup = tuple[TrainingRow, ...]


@dataclass(frozen=True)
class PackedBatch:
    """A micro-batch: rows laid end to end without padding. It has T tokens, S of them targets."""

    rows: tuple[TrainingRow, ...]  # They stay on the host, so reading them waits for no device.
    input_ids: Tensor  # [T]
    roles: Tensor  # [T]
    position_ids: Tensor  # [T], restarting with each row
    predict_at: Tensor  # [S], the positions whose next token carries loss

    @classmethod
    def of(cls, rows: Sequence[TrainingRow]) -> PackedBatch:
        positions = np.concatenate([np.arange(len(row.ids)) for row in rows])
        supervised = np.concatenate([row.loss_mask for row in rows]) & (positions > 0)
        return cls(
            rows=tuple(rows),
            input_ids=torch.from_numpy(np.concatenate([row.ids for row in rows])).long(),
            roles=torch.from_numpy(np.concatenate([row.roles for row in rows])),
            position_ids=torch.from_numpy(positions),
            predict_at=torch.from_numpy(np.flatnonzero(supervised) - 1),
        )

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(row.name for row in self.rows)

    @property
    def lengths(self) -> tuple[int, ...]:
        return tuple(len(row.ids) for row in self.rows)

    @property
    def images(self) -> tuple[LazyImage, ...]:
        """Of the rows that have one, in order."""
        return tuple(row.image for row in self.rows if row.image)

    @property
    def targets(self) -> Tensor:
        return self.input_ids[self.predict_at + 1]

    @property
    def target_roles(self) -> Tensor:
        return self.roles[self.predict_at + 1]

    @property
    def target_rows(self) -> Tensor:
        """The number of each target's row, [S]."""
        return ((self.position_ids == 0).cumsum(0) - 1)[self.predict_at]

    def to(self, device: torch.device) -> PackedBatch:
        return replace(
            self,
            input_ids=to_device(self.input_ids, device),
            roles=to_device(self.roles, device),
            position_ids=to_device(self.position_ids, device),
            predict_at=to_device(self.predict_at, device),
        )


Pack = Callable[[Sequence[TrainingRow]], tuple[PackedBatch, ...]]  # into micro-batches


@dataclass(frozen=True)
class TrainingStep:
    """This rank's share of one optimizer step. The names and counts cover all ranks.

    `within` gives the same rows in micro-batches of at most so many tokens. `next_images` are
    those of this rank's share of the following step, which can be read in the meantime.
    """

    micro_batches: tuple[PackedBatch, ...]
    dropout_seed: int
    names: tuple[str, ...]
    tokens: int
    targets_by_role: dict[Role, int]
    within: Callable[[int], tuple[PackedBatch, ...]]
    next_images: tuple[LazyImage, ...] = ()

    @property
    def images(self) -> tuple[LazyImage, ...]:
        return tuple(image for batch in self.micro_batches for image in batch.images)

    @property
    def supervised_tokens(self) -> int:
        return sum(self.targets_by_role.values())

    def to(self, device: torch.device) -> TrainingStep:
        return replace(self, micro_batches=tuple(batch.to(device) for batch in self.micro_batches))


@dataclass(frozen=True)
class SharedPrefixes:
    """The tokens that are computed: for each row in `order`, those after what it shares.

    `sources` has for each row, in the order given, the computed token that stands for each of its
    own. `showing` has the rows whose images are among the computed tokens.
    """

    order: list[int]
    sources: list[Ids]
    ids: Ids
    positions: Ids
    showing: list[int]

    @classmethod
    def of(cls, rows: Sequence[Ids], marked: Sequence[Ids], shares: bool = True) -> SharedPrefixes:
        """`marked` are the rows `with_marked_images`."""
        order, skips = shared_lengths(marked) if shares else ([], [])
        if not any(skips):
            order, skips = list(range(len(rows))), [0] * len(rows)
        sources, before, count = dict[int, Ids](), np.empty(0, np.int64), 0
        for row, skip in zip(order, skips, strict=True):
            own = np.arange(count, count := count + len(rows[row]) - skip)
            sources[row] = before = np.concatenate([before[:skip], own])
        pairs = list(zip(order, skips, strict=True))
        return cls(
            order,
            [sources[row] for row in range(len(rows))],
            np.concatenate([rows[row][skip:] for row, skip in pairs], dtype=np.int64),
            np.concatenate([np.arange(skip, len(rows[row])) for row, skip in pairs]),
            [row for row, skip in pairs if (marked[row][skip:] < 0).any()],
        )

    @property
    def in_order(self) -> list[Ids]:
        return [self.sources[row] for row in self.order]


def with_marked_images(rows: Iterable[tuple[Ids, NDArray[np.bool_], Hashable]]) -> list[Ids]:
    """From each row's ids, which of them hold images, and what tells those from other images.

    Their placeholders become a negative number, which is the same only for the same images.
    """
    numbers: dict[Hashable, int] = {}
    return [
        np.where(is_image, ~numbers.setdefault(images, len(numbers)), ids.astype(np.int64))
        for ids, is_image, images in rows
    ]


def marked_rows(rows: Iterable[TrainingRow]) -> list[Ids]:
    """The rows' ids, with each image's tokens replaced by a number that stands for its name."""
    return with_marked_images(
        (row.ids, row.roles == Role.IMAGE, row.image and tuple(one.name for one in row.image.each))  # type: ignore[misc]
        for row in rows
    )


def shared_lengths(marked: Sequence[Ids]) -> tuple[list[int], list[int]]:
    """An order of the rows, and in that order how many tokens each takes from the one before.

    Once sorted, a row shares no less with that one than with any earlier row.
    """
    order = sorted(range(len(marked)), key=lambda row: marked[row].tobytes())
    return order, [0, *(_shared(marked[one], marked[other]) for one, other in pairwise(order))]


def _shared(before: Ids, row: Ids) -> int:
    """A row's last token is always its own, and its images are shared whole or not at all."""
    most = min(len(before), len(row) - 1)
    length = int(np.argmax(np.append(before[:most] != row[:most], True)))
    images = np.flatnonzero(row < 0)
    if len(images) and images[-1] >= length:
        length = min(length, int(images[0]))
    return length if length >= _LEAST_SHARE * len(row) else 0
