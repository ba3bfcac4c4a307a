"""Pictures of one coloured shape, with captions and with questions that only they can answer."""

import io
import json
import math
import random
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from PIL import Image, ImageDraw

from cings.errors import CingsError
from cings.layout.roles import IMAGE_TOKEN

MAX_PICTURES = 100_000
_SIDE = 224
_COLOURS = {
    "red": (215, 35, 35),
    "green": (35, 160, 60),
    "blue": (35, 75, 215),
    "yellow": (240, 215, 30),
}
# Each corner's distance from the centre, going round.
_OUTLINES: dict[str, list[float]] = {
    "circle": [1] * 60,
    "square": [1] * 4,
    "triangle": [1] * 3,
    "star": [1, 0.45] * 5,
}


class _Scene(NamedTuple):
    name: str
    colour: str
    shape: str

    @property
    def questions(self) -> list[tuple[str, str]]:
        return [("What colour is it?", self.colour), ("What shape is it?", self.shape)]


def shapes(train_pictures: int, test_pictures: int, seed: int) -> dict[str, bytes]:
    """Files by name: `captions`, `conversations` and `test` in LLaVA's format, and the pictures."""
    if not all(1 <= count <= MAX_PICTURES for count in (train_pictures, test_pictures)):
        raise CingsError(f"A set of pictures must have between 1 and {MAX_PICTURES:,}.")
    chance = random.Random(seed)
    train = list(_scenes("train", train_pictures, chance))
    test = list(_scenes("test", test_pictures, chance))
    datasets = {
        "captions": [_row(one, [("Describe it.", f"a {one.colour} {one.shape}")]) for one in train],
        "conversations": [_row(one, chance.sample(one.questions, 2)) for one in train],
        "test": [_row(one, [question]) for one in test for question in one.questions],
    }
    files = {f"{name}.json": json.dumps(rows, indent=1).encode() for name, rows in datasets.items()}
    return files | {f"images/{one.name}.png": _drawn(one, chance) for one in (*train, *test)}


def _scenes(split: str, count: int, chance: random.Random) -> Iterator[_Scene]:
    """Every pairing comes equally often, so that no guess is right more than one time in four."""
    pairings: list[tuple[str, str]] = []
    for number in range(1, count + 1):
        if not pairings:
            pairings = list(product(_COLOURS, _OUTLINES))
            chance.shuffle(pairings)
        yield _Scene(f"{split}-{number}", *pairings.pop())


def _row(scene: _Scene, exchanges: list[tuple[str, str]]) -> dict[str, Any]:
    messages = [
        {"from": speaker, "value": text}
        for exchange in exchanges
        for speaker, text in zip(("human", "gpt"), exchange, strict=True)
    ]
    messages[0]["value"] = f"{IMAGE_TOKEN}\n{messages[0]['value']}"
    return {"id": scene.name, "image": f"{scene.name}.png", "conversations": messages}


def _drawn(scene: _Scene, chance: random.Random) -> bytes:
    radius = chance.uniform(0.3, 0.45) * _SIDE
    x, y = (chance.uniform(radius, _SIDE - radius) for _ in "xy")
    turn, outline = chance.uniform(0, math.tau), _OUTLINES[scene.shape]
    angles = (turn + math.tau * corner / len(outline) for corner in range(len(outline)))
    corners = [
        (x + radius * reach * math.cos(angle), y + radius * reach * math.sin(angle))
        for reach, angle in zip(outline, angles, strict=True)
    ]
    picture = Image.new("RGB", (_SIDE, _SIDE), (chance.randint(170, 255),) * 3)
    colour = tuple(level + chance.randint(-15, 15) for level in _COLOURS[scene.colour])
    ImageDraw.Draw(picture).polygon(corners, colour)
    file = io.BytesIO()
    picture.save(file, "PNG")
    return file.getvalue()
