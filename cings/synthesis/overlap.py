"""What training rows share with the rows that a model will be tested on."""

import logging
from collections.abc import Sequence

from cings.data.examples import Example
from cings.scoring.strict import plain_words
from cings.synthesis.distractors import stretches

logger = logging.getLogger("cings")


def overlap(training: Sequence[Example], test: Sequence[Example], name: str) -> dict[str, int]:
    """Counts test rows, and warns of any. Distractors do not count, since they teach no answer."""
    asked = set(map(_question, training))
    texts = {passage for row in training for passage in row.gold_passages}
    tested = {passage: stretches(passage) for row in test for passage in row.gold_passages}
    wanted = set().union(*tested.values())
    shared = {one for passage in texts for one in stretches(passage) if one in wanted}
    seen = {passage for passage, own in tested.items() if 2 * len(own & shared) >= len(own)}
    counts = {
        "rows": len(test),
        "same_question": sum(_question(row) in asked for row in test),
        "same_passage": sum(not seen.isdisjoint(row.gold_passages) for row in test),
    }
    if counts["same_question"] or counts["same_passage"]:
        logger.warning(
            "%s overlaps the training rows: of its %d rows, %d have the same question, and %d the "
            "same gold passage, or half of it. Scores on it will be too high. `split` "
            "keeps documents apart, but not copies of one.",
            name,
            *counts.values(),
        )
    return counts


def _question(example: Example) -> str:
    return " ".join(plain_words(example.turns[-1].question))
