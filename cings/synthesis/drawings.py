"""Generated images with their rows: one coloured shape, or a scene with POPE's questions.

Some objects are commoner than others, and each usually comes with its companion. A model that goes
by such habits rather than by the image says yes to the `popular` and `adversarial` questions.
"""

import io
import json
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from PIL import Image, ImageDraw

from cings.data.examples import IMAGE_TOKEN
from cings.data.readers.benchmark import IN_SHORT
from cings.errors import CingsError
from cings.runtime.storage import json_line

MAX_IMAGES = 100_000
SIDE = 224
# Each corner's distance from the centre, going round.
OUTLINES: dict[str, list[float]] = {
    "circle": [1] * 60,
    "square": [1] * 4,
    "triangle": [1] * 3,
    "star": [1, 0.45] * 5,
}

_COLOURS = {
    "red": (215, 35, 35),
    "green": (35, 160, 60),
    "blue": (35, 75, 215),
    "yellow": (240, 215, 30),
}

# From the commonest to the rarest, with companions side by side.
_OBJECTS = {
    "sun": ("circle", (240, 215, 30)),
    "tree": ("triangle", (35, 160, 60)),
    "box": ("square", (130, 80, 35)),
    "ball": ("circle", (215, 35, 35)),
    "star": ("star", (35, 75, 215)),
    "tent": ("triangle", (240, 130, 20)),
    "kite": ("square", (150, 50, 190)),
    "flower": ("star", (240, 110, 180)),
}
_NAMES = list(_OBJECTS)
_FREQUENCIES = (4, 4, 3, 3, 2, 2, 1, 1)
_COMPANION = {name: _NAMES[number ^ 1] for number, name in enumerate(_NAMES)}
_WITH_COMPANION = 0.7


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


class _Shape(NamedTuple):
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
    train = list(_shapes("train", train_images, chance))
    test = list(_shapes("test", test_images, chance))
    datasets = {
        "captions": [
            llava_row(one.image, [("Describe it.", f"a {one.colour} {one.shape}")]) for one in train
        ],
        "conversations": [llava_row(one.image, chance.sample(one.questions, 2)) for one in train],
        "test": [llava_row(one.image, [question]) for one in test for question in one.questions],
    }
    files = {f"{name}.json": json.dumps(rows, indent=1).encode() for name, rows in datasets.items()}
    return files | {f"images/{one.image}": _drawn_shape(one, chance) for one in (*train, *test)}


def _shapes(split: str, count: int, chance: random.Random) -> Iterator[_Shape]:
    """Every pairing comes equally often, so that no guess is right more than one time in four."""
    pairings: list[tuple[str, str]] = []
    for number in range(1, count + 1):
        if not pairings:
            pairings = list(product(_COLOURS, OUTLINES))
            chance.shuffle(pairings)
        yield _Shape(f"{split}-{number}", *pairings.pop())


def _drawn_shape(scene: _Shape, chance: random.Random) -> bytes:
    radius = chance.uniform(0.3, 0.45) * SIDE
    x, y = (chance.uniform(radius, SIDE - radius) for _ in "xy")
    turn = chance.uniform(0, math.tau)
    return drawn([Figure(scene.shape, _COLOURS[scene.colour], x, y, radius, turn)], chance)


_QUARTERS = [(x * SIDE, y * SIDE) for x in (0.25, 0.75) for y in (0.25, 0.75)]
_SPLITS = ("random", "popular", "adversarial")


class _Scene(NamedTuple):
    name: str
    objects: list[str]

    @property
    def image(self) -> str:
        return f"{self.name}.png"

    @property
    def absent(self) -> list[str]:
        return [name for name in _NAMES if name not in self.objects]


def scenes(train_images: int, test_images: int, seed: int) -> dict[str, bytes]:
    """Files by name: `captions` and `conversations` as LLaVA's, POPE's three, and images."""
    require_sane_counts(train_images, test_images)
    chance = random.Random(seed)
    train = [_scene(f"train-{n + 1}", 2 + n % 2, chance) for n in range(train_images)]
    # With three objects, one always lacks its companion.
    test = [_scene(f"test-{n + 1}", 3, chance) for n in range(test_images)]
    datasets = {
        "captions": [llava_row(one.image, [("Describe it.", _caption(one))]) for one in train],
        "conversations": [llava_row(one.image, [_exchange(one, chance)]) for one in train],
    }
    files = {f"{name}.json": json.dumps(rows, indent=1).encode() for name, rows in datasets.items()}
    for split in _SPLITS:
        rows = (row for one in test for row in _pope_rows(one, split, chance))
        files[f"scenes_pope_{split}.json"] = "".join(map(json_line, rows)).encode()
    return files | {f"images/{one.image}": _drawn(one, chance) for one in (*train, *test)}


def _scene(name: str, size: int, chance: random.Random) -> _Scene:
    objects: dict[str, None] = {}
    while len(objects) < size:
        (first,) = chance.choices(_NAMES, _FREQUENCIES)
        objects[first] = None
        if len(objects) < size and chance.random() < _WITH_COMPANION:
            objects[_COMPANION[first]] = None
    return _Scene(name, sorted(objects, key=_NAMES.index))


def _caption(scene: _Scene) -> str:
    return " and ".join(f"a {name}" for name in scene.objects)


def _question(name: str) -> str:
    return f"Is there a {name} in the image?"


def _exchange(scene: _Scene, chance: random.Random) -> tuple[str, str]:
    """The reply lists what is there first. From a bare yes or no, a small model learns nothing."""
    answer, names = chance.choice([("yes", scene.objects), ("no", scene.absent)])
    name = chance.choice(names)
    return f"{_question(name)}\n{IN_SHORT}", f"{_caption(scene)}, so {name}: {answer}"


def _pope_rows(scene: _Scene, split: str, chance: random.Random) -> Iterator[dict[str, Any]]:
    lures = {
        "random": scene.absent,
        "popular": scene.absent[:1],
        "adversarial": [name for name in scene.absent if _COMPANION[name] in scene.objects],
    }
    for label, names in (("yes", scene.objects), ("no", lures[split])):
        yield {
            "question_id": f"{scene.name}-{label}",
            "image": scene.image,
            "text": _question(chance.choice(names)),
            "label": label,
        }


def _drawn(scene: _Scene, chance: random.Random) -> bytes:
    figures = []
    for name, centre in zip(scene.objects, chance.sample(_QUARTERS, 4), strict=False):
        radius = chance.uniform(0.19, 0.24) * SIDE
        x, y = (at + chance.uniform(-1, 1) * (SIDE / 4 - radius) for at in centre)
        figures.append(Figure(*_OBJECTS[name], x, y, radius, chance.uniform(0, math.tau)))
    return drawn(figures, chance)
