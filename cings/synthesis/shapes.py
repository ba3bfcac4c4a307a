"""Images of one coloured shape, with captions and with questions that only they can answer."""

import json
import math
import random
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from cings.synthesis.images import OUTLINES, SIDE, Figure, drawn, llava_row, require_sane_counts

_COLOURS = {
    "red": (215, 35, 35),
    "green": (35, 160, 60),
    "blue": (35, 75, 215),
    "yellow": (240, 215, 30),
}


class _Scene(NamedTuple):
    name: str
    colour: str
    shape: str

    @property
    def image(self) -> str:
        return f"{self.name}.png"

    @property
    def questions(self) -> list[tuple[str, str]]:
        return [("What colour is it?", self.colour), ("What shape is it?", self.shape)]


def shapes(train_images: int, test_images: int, seed: int) -> dict[str, bytes]:
    """Files by name: `captions`, `conversations` and `test` in LLaVA's format, and the images."""
    require_sane_counts(train_images, test_images)
    chance = random.Random(seed)
    train = list(_scenes("train", train_images, chance))
    test = list(_scenes("test", test_images, chance))
    datasets = {
        "captions": [
            llava_row(one.image, [("Describe it.", f"a {one.colour} {one.shape}")]) for one in train
        ],
        "conversations": [llava_row(one.image, chance.sample(one.questions, 2)) for one in train],
        "test": [llava_row(one.image, [question]) for one in test for question in one.questions],
    }
    files = {f"{name}.json": json.dumps(rows, indent=1).encode() for name, rows in datasets.items()}
    return files | {f"images/{one.image}": _drawn(one, chance) for one in (*train, *test)}


def _scenes(split: str, count: int, chance: random.Random) -> Iterator[_Scene]:
    """Every pairing comes equally often, so that no guess is right more than one time in four."""
    pairings: list[tuple[str, str]] = []
    for number in range(1, count + 1):
        if not pairings:
            pairings = list(product(_COLOURS, OUTLINES))
            chance.shuffle(pairings)
        yield _Scene(f"{split}-{number}", *pairings.pop())


def _drawn(scene: _Scene, chance: random.Random) -> bytes:
    radius = chance.uniform(0.3, 0.45) * SIDE
    x, y = (chance.uniform(radius, SIDE - radius) for _ in "xy")
    turn = chance.uniform(0, math.tau)
    return drawn([Figure(scene.shape, _COLOURS[scene.colour], x, y, radius, turn)], chance)
