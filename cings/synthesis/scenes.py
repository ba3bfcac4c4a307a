"""Images of a few known objects, with questions in POPE's manner about what is there.

Some objects are commoner than others, and each usually comes with its companion. A model that goes
by such habits rather than by the image says yes to the `popular` and `adversarial` questions.
"""

import json
import math
import random
from collections.abc import Iterator
from typing import Any, NamedTuple

from cings.data.instructions import IN_SHORT
from cings.runtime.storage import json_line
from cings.synthesis.images import SIDE, Figure, drawn, llava_row, require_sane_counts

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
