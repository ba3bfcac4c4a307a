"""Rows that begin alike, so that the beginning is computed once, in training and in the prefill."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cings.batches.packing import TrainingRow
from cings.layout.roles import Role

Ids = NDArray[np.int64]
# Below this share of a row, the saving does not pay for the slower attention.
_LEAST_SHARE = 0.2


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
    """Within one dataset, a name stands for one image."""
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
