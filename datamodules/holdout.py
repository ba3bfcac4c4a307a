"""Sets rows aside for validation."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cings.errors import CingsError
from cings.examples import Example


def held_out(examples: Sequence[Example], size: float) -> NDArray[np.bool_]:
    """Marks at least `size` rows or, if it is below 1, that share of them.

    Questions about one picture or passage stay on one side. The choice depends only on the rows,
    so runs with other objectives or seeds validate on the same ones.
    """
    wanted = int(np.ceil(size if size >= 1 else size * len(examples)))
    if not wanted:
        return np.zeros(len(examples), dtype=bool)
    topics = np.fromiter(map(_topic, examples), np.uint64, len(examples))
    held = topics <= np.sort(topics)[:wanted][-1]
    if held.all():
        raise CingsError(
            f"--data.validation_size {size:g} leaves none of the {len(examples):,} rows to train "
            "on. Rows that share a picture or a passage are held out together."
        )
    return held


def _topic(example: Example) -> int:
    turn = example.turns[0]
    topic = example.image or (turn.passages[0].text if turn.passages else turn.instruction)
    return int.from_bytes(hashlib.sha256(topic.strip().encode()).digest()[:8])
