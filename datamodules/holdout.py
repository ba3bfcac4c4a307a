"""Sets rows aside for validation."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

from cings.errors import CingsError
from cings.examples import Example


def held_out(examples: Sequence[Example], size: float) -> set[int]:
    """Indices of at least `size` rows or, if it is below 1, of that share of them.

    Questions about one passage stay on one side. The choice depends only on the rows, so runs
    with other objectives or seeds validate on the same ones.
    """
    wanted = size if size >= 1 else size * len(examples)
    if not wanted:
        return set()
    groups = defaultdict(list)
    for index, example in enumerate(examples):
        turn = example.turns[0]
        topic = turn.passages[0].text if turn.passages else turn.instruction
        groups[hashlib.sha256(topic.strip().encode()).digest()].append(index)
    chosen: set[int] = set()
    for _, indices in sorted(groups.items()):
        if len(chosen) >= wanted:
            break
        chosen.update(indices)
    if len(chosen) == len(examples):
        raise CingsError(
            f"--data.validation_size {size:g} leaves none of the {len(examples):,} rows to train "
            "on. Rows that share a passage are held out together."
        )
    return chosen
