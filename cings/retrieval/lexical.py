"""BM25 over passages that are held in memory."""

import logging
from collections.abc import Sequence

import bm25s
import numpy as np

from cings.scoring.support.words import content_words

logging.getLogger("bm25s").setLevel(logging.WARNING)


class LexicalIndex:
    def __init__(self, texts: Sequence[str]) -> None:
        self._index = bm25s.BM25()
        self._index.index([content_words(text) or [""] for text in texts], show_progress=False)
        self._size = len(texts)

    def best(self, query: str, most: int) -> list[int]:
        """The texts' indices, the best first. Those that share no word come last."""
        words = [word for word in content_words(query) if word in self._index.vocab_dict]
        scores = self._index.get_scores(words) if words else np.zeros(self._size)
        order = scores.astype(float) - np.linspace(0, 1e-6, self._size)  # Ties go to the earlier.
        top = np.argpartition(-order, min(most, self._size) - 1)[:most]
        return top[np.argsort(-order[top])].tolist()
