"""Prefix caching within a batch: the prefill computes a prefix that prompts share only once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from cings.data.images import LazyImage

# Below this share of a batch's tokens, the saving does not pay for the slower attention.
_LEAST_SAVING = 0.2


@dataclass(frozen=True)
class Prefill:
    """The tokens that are computed, with the prompts laid end to end.

    `sources` says for every token of the whole prompts which of those stands for it.
    """

    ids: NDArray[np.int64]
    positions: NDArray[np.int64]
    lengths: list[int]
    images: list[LazyImage]
    sources: NDArray[np.int64]


def plan_prefill(
    prompts: Sequence[Sequence[int]], images: Sequence[LazyImage], image_id: int | None
) -> Prefill:
    rows = [np.asarray(prompt, np.int64) for prompt in prompts]
    shown = [n for n, row in enumerate(rows) if image_id in row]
    image_of = dict(zip(shown, images, strict=True))
    digests = [image_of[n].digest if n in image_of else "" for n in range(len(rows))]

    # In sorted order, a prompt shares no less with the one before it than with any earlier one.
    order = sorted(range(len(rows)), key=lambda n: (digests[n], list(prompts[n])))
    skipped = [0] * len(rows)
    for before, n in pairwise(order):
        skipped[n] = _shared_length(rows[before], rows[n], image_id, digests[before] == digests[n])
    if sum(skipped) < _LEAST_SAVING * sum(map(len, rows)):
        skipped = [0] * len(rows)

    positions = [np.arange(skip, len(row)) for skip, row in zip(skipped, rows, strict=True)]
    ids = [row[own] for row, own in zip(rows, positions, strict=True)]
    starts = [0, *accumulate(map(len, ids))]
    sources = [np.arange(*bounds) for bounds in pairwise(starts)]
    for before, n in pairwise(order):
        sources[n] = np.concatenate([sources[before][: skipped[n]], sources[n]])
    return Prefill(
        np.concatenate(ids),
        np.concatenate(positions),
        list(map(len, ids)),
        [image for n, image in image_of.items() if image_id in ids[n]],
        np.concatenate(sources),
    )


def _shared_length(
    before: NDArray[np.int64], row: NDArray[np.int64], image_id: int | None, same_image: bool
) -> int:
    """A prompt's last token is always computed, and an image is shared whole or not at all."""
    most = min(len(before), len(row) - 1)
    length = int(np.argmax(np.append(before[:most] != row[:most], True)))
    image = np.flatnonzero(row == image_id)
    if len(image) and not (same_image and image[-1] < length):
        return min(length, int(image[0]))
    return length
