"""What the generated sets of images share: how they are drawn, and LLaVA's rows."""

import io
import math
import random
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from PIL import Image, ImageDraw

from cings.data.examples import IMAGE_TOKEN
from cings.errors import CingsError

MAX_IMAGES = 100_000
SIDE = 224
# Each corner's distance from the centre, going round.
OUTLINES: dict[str, list[float]] = {
    "circle": [1] * 60,
    "square": [1] * 4,
    "triangle": [1] * 3,
    "star": [1, 0.45] * 5,
}


class Figure(NamedTuple):
    shape: str
    colour: tuple[int, int, int]
    x: float
    y: float
    radius: float
    turn: float

    @property
    def corners(self) -> list[tuple[float, float]]:
        outline = OUTLINES[self.shape]
        angles = (self.turn + math.tau * corner / len(outline) for corner in range(len(outline)))
        return [
            (self.x + self.radius * r * math.cos(angle), self.y + self.radius * r * math.sin(angle))
            for r, angle in zip(outline, angles, strict=True)
        ]


def require_sane_counts(*counts: int) -> None:
    if not all(1 <= count <= MAX_IMAGES for count in counts):
        raise CingsError(f"A set of images must have between 1 and {MAX_IMAGES:,}.")


def drawn(figures: Iterable[Figure], chance: random.Random) -> bytes:
    """A PNG, whose grey ground and colours vary a little."""
    image = Image.new("RGB", (SIDE, SIDE), (chance.randint(170, 255),) * 3)
    for figure in figures:
        colour = tuple(level + chance.randint(-15, 15) for level in figure.colour)
        ImageDraw.Draw(image).polygon(figure.corners, colour)
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


def llava_row(image: str, exchanges: Sequence[tuple[str, str]]) -> dict[str, Any]:
    messages = [
        {"from": speaker, "value": text}
        for exchange in exchanges
        for speaker, text in zip(("human", "gpt"), exchange, strict=True)
    ]
    messages[0]["value"] = f"{IMAGE_TOKEN}\n{messages[0]['value']}"
    return {"id": image.removesuffix(".png"), "image": image, "conversations": messages}
