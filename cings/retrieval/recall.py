"""How often the best k passages hold the answer, and how often they hold the gold passage."""

import logging
from collections.abc import Sequence

from cings.data.examples import Example
from cings.retrieval.index import Hit
from cings.scoring.answers import are_mostly_long, normalise

logger = logging.getLogger("cings")

_CUTOFFS = (1, 5, 20, 100)


def has_answer(hit: Hit, example: Example) -> bool:
    """As whole words, and in the text alone, since a title often just repeats the question."""
    text = f" {normalise(hit.document.text)} "
    return any(f" {gold} " in text for gold in filter(None, map(normalise, example.answers)))


def is_gold(hit: Hit, example: Example) -> bool:
    words = hit.document.text.split()
    return any(words == passage.text.split() for passage in example.turns[-1].passages)


def recall(
    examples: Sequence[Example], hits: Sequence[Sequence[Hit]], top_k: int
) -> dict[str, float]:
    """Percentages, each over the rows that have what it looks for."""
    rows = list(zip(examples, hits, strict=True))
    answered = [(row, best) for row, best in rows if row.answers]
    if are_mostly_long([row.answers for row, _ in answered]):
        logger.warning(
            "recall@k does not apply, and is left out: most answers are sentences, which a "
            "passage may support without containing them."
        )
        answered = []
    found = {
        "recall": [[has_answer(hit, row) for hit in best] for row, best in answered],
        "gold_recall": [
            [is_gold(hit, row) for hit in best] for row, best in rows if row.has_context
        ],
    }
    cutoffs = [*(k for k in _CUTOFFS if k < top_k), top_k]
    return {
        f"{name}@{k}": 100 * sum(any(flags[:k]) for flags in rows) / len(rows)
        for name, rows in found.items()
        if rows
        for k in cutoffs
    }
