"""Cuts rows' own passages to the size of a retriever's chunks, which makes training faster too."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from cings.data.examples import Example, Passage
from cings.data.holdout import group_of
from cings.retrieval.chunking import Chunking
from cings.synthesis.evidence import relevance

logger = logging.getLogger("cings")


def shortened(
    examples: Sequence[Example], chunking: Chunking
) -> tuple[list[Example], list[Passage]]:
    """The rows, each with the chunk that has its answer, and all the chunks, for distractors.

    A row stays whole if it has several passages, or if no chunk has its answer word for word.
    """
    passages = dict.fromkeys(one for row in examples for one in row.turns[-1].passages)
    chunks = {
        one: [replace(one, text=text) for text in chunking.cut(one.text, chunking.tokens)]
        for one in passages
    }

    def cut(row: Example) -> Example:
        if len(own := row.turns[-1].passages) != 1:
            return row
        best = max(chunks[own[0]], key=lambda one: relevance(one.text, row, row.answers))
        if row.answerable and not relevance(best.text, row, row.answers).has_answer:
            return row
        short = replace(own[0], text=best.text)
        return replace(row, split_group=group_of(row)).with_passages([short])

    rows = list(map(cut, examples))
    count = sum(new.turns != old.turns for new, old in zip(rows, examples, strict=True))
    logger.info("The passages of %s of %s rows are shortened.", f"{count:,}", f"{len(rows):,}")
    return rows, [one for own in chunks.values() for one in own]
