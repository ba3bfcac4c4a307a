"""Finds the few sentences that bear on a claim, in passages of any length."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from cings.scoring.sentences import sentence_spans
from cings.scoring.strict import strict_tokens
from cings.scoring.support.words import content_words

_WORDS_PER_PIECE = 45
_NEGATIONS = {"no", "not", "never", "cannot", "t", "false", "myth"}


class Excerpt(NamedTuple):
    passage: int
    text: str


class Evidence:
    def __init__(self, passages: Sequence[str]) -> None:
        self._excerpts = [
            Excerpt(number, passage[start:end])
            for number, passage in enumerate(passages)
            for start, end in sentence_spans(passage, _WORDS_PER_PIECE)
        ]
        self._texts = list(map(_spaced, passages))
        self._places: dict[str, list[int]] = defaultdict(list)
        for place, excerpt in enumerate(self._excerpts):
            for word in set(content_words(excerpt.text)):
                self._places[word].append(place)

    def __contains__(self, word: str) -> bool:
        return word in self._places

    def closest(self, claim: str, most: int) -> list[Excerpt]:
        """Each next one has the most of the claim's words that are still lacking, rare ones above
        all. They come in their passages' order.
        """
        return [self._excerpts[place] for place in sorted(self._chosen(claim, most))]

    def passage_quoted_by(self, claim: str) -> int | None:
        """The first that has it word for word, and not right after a negation."""
        quote = _spaced(claim)
        for number, text in enumerate(self._texts):
            start = text.find(quote)
            if start >= 0 and not _NEGATIONS & set(text[max(0, start - 80) : start].split()[-4:]):
                return number
        return None

    def passage_for(self, claim: str) -> int | None:
        return next((self._excerpts[place].passage for place in self._chosen(claim, 1)), None)

    def _chosen(self, claim: str, most: int) -> list[int]:
        lacking, chosen = sorted(set(filter(self.__contains__, content_words(claim)))), list[int]()
        while lacking and len(chosen) < most:
            scores: Counter[int] = Counter()
            for places in map(self._places.__getitem__, lacking):
                rarity = math.log(1 + len(self._excerpts) / len(places))
                scores.update(dict.fromkeys(places, rarity))
            chosen.append(max(scores, key=lambda place: (scores[place], -place)))
            lacking = [word for word in lacking if chosen[-1] not in self._places[word]]
        return chosen


def _spaced(text: str) -> str:
    return f" {' '.join(strict_tokens(text))} "
