"""Sets rows aside, keeping those about one image, passage or document together."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from cings.data.disk_lists import Lazy
from cings.data.examples import Dropped, Example
from cings.data.row_counts import RowCounts
from cings.errors import CingsError

logger = logging.getLogger("cings")


def held_out(examples: Sequence[Example], size: float) -> NDArray[np.bool_]:
    """Marks at least `size` rows or, if it is below 1, that share of them.

    The choice depends only on the rows, so runs with other objectives or seeds validate on the
    same ones.
    """
    wanted = _count(size, len(examples))
    if not wanted:
        return np.zeros(len(examples), dtype=bool)
    topics = np.fromiter(map(_topic, examples), np.uint64, len(examples))
    held = topics <= np.sort(topics)[:wanted][-1]
    if held.all():
        raise CingsError(
            f"--data.validation_size {size:g} leaves none of the {len(examples):,} rows to train "
            "on. Rows that share an image, a passage or a split_group are held out together."
        )
    _warn_if_far_more("validation", int(held.sum()), wanted)
    return held


def sampled(examples: Lazy[Example], size: int | None, row_counts: RowCounts) -> Lazy[Example]:
    """A random sample, in the rows' own order. It does not depend on the run's seed."""
    if size is None:
        return examples
    if size > len(examples):
        logger.warning("--data.sample is %d, but there are only %d rows.", size, len(examples))
    is_drawn = np.random.default_rng(0).permutation(len(examples)) < size
    for example in examples[~is_drawn]:
        row_counts.drop(Dropped(example.origin, "not in --data.sample"))
    return examples[is_drawn]


def split(
    examples: Sequence[Example], sizes: Mapping[str, float | None]
) -> dict[str, list[Example]]:
    """Deals shuffled topics to each part until it has its size. A size of None takes the rest."""
    linked = _linked_topics(examples)

    def topic(example: Example) -> int:
        return linked[_topic(example)]

    topics = groupby(sorted(examples, key=topic), topic)
    parts: dict[str, list[Example]] = {name: [] for name, size in sizes.items() if size != 0}
    for name, part in parts.items():
        size = sizes[name]
        wanted = 1 if size is None else _count(size, len(examples))
        for _, rows in topics:
            part += rows
            if size and len(part) >= wanted:
                break
        if len(part) < wanted:
            raise CingsError(
                f"Of {len(examples):,} rows, {len(part):,} are left for `{name}`, which needs "
                f"{wanted:,}. Rows that share a passage or a split_group stay together."
            )
        if size:
            _warn_if_far_more(name, len(part), wanted)
    return parts


def group_of(example: Example) -> str:
    """A `split_group` for rows that are made from this one."""
    return example.split_group or f"{_topic(example):016x}"


def _warn_if_far_more(name: str, taken: int, wanted: int) -> None:
    if taken > 2 * wanted:
        logger.warning(
            "`%s` gets %d rows and not %d, since rows that share an image, a passage or a "
            "split_group stay together.",
            name,
            taken,
            wanted,
        )


def _count(size: float, rows: int) -> int:
    # Rounded first, since 0.07 * 100 is a little over 7.
    return int(np.ceil(round(size if size >= 1 else size * rows, 6)))


def _linked_topics(examples: Sequence[Example]) -> dict[int, int]:
    """For each topic, the least of those that shared passages or images link it with.

    A passage that is marked as a distractor links nothing, since it teaches no answer.
    """
    least: dict[int, int] = {}

    def root(topic: int) -> int:
        while (parent := least.setdefault(topic, topic)) != topic:
            least[topic] = least[parent]
            topic = parent
        return topic

    first_with: dict[str, int] = {}
    for example in examples:
        passages = (one for turn in example.turns for one in turn.passages if one.gold is not False)
        root(topic := _topic(example))
        for shared in (*example.images, *(" ".join(one.text.split()) for one in passages)):
            low, high = sorted([root(topic), root(first_with.setdefault(shared, topic))])
            least[high] = low
    return {topic: root(topic) for topic in list(least)}


def _topic(example: Example) -> int:
    turn = example.turns[0]
    topic = example.image or (turn.passages[0].text if turn.passages else turn.instruction)
    topic = example.split_group or topic
    return int.from_bytes(hashlib.sha256(topic.strip().encode()).digest()[:8])
