"""Keeps the rows about one context, or one image, in one step, where they can share its tokens."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cings.data.examples import Example

GroupBy = Literal["none", "context", "image"]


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
