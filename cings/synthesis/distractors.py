"""Hard distractors: passages that a search for the question finds, but that lack its answer."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from cings.data.examples import Example, Passage
from cings.retrieval.lexical import LexicalIndex
from cings.scoring.answers import contains
from cings.scoring.strict import plain_words
from cings.scoring.support.words import content_words

_CANDIDATES = 200
_WORDS_IN_A_COPY = 10
_FOUND_ANYWHERE = ("yes", "no", "true", "false")


class Distractors:
    def __init__(self, passages: Iterable[Passage]) -> None:
        self._passages = list(dict.fromkeys(passages))
        self._index = LexicalIndex()
        self._index.fill(map(str, self._passages))

    def of(self, example: Example, gold: Sequence[Passage], count: int) -> list[Passage]:
        """The row's own retrieved passages come first, and then the hardest. There may be fewer."""
        question = example.turns[-1].question
        copied = set().union(*map(stretches, gold))
        best = self._index.best(question, min(_CANDIDATES + count, len(self._passages)))
        found = dict.fromkeys([*example.retrieved, *(self._passages[n] for n, _ in best)])
        others = (one for one in found if one not in gold and copied.isdisjoint(stretches(one)))
        harmless = (one for one in others if not may_answer(one, question, example.answers))
        return [replace(one, gold=False) for one in islice(harmless, count)]


def may_answer(passage: Passage, question: str, answers: Sequence[str]) -> bool:
    """Whether it has an answer, or half of the words that an answer adds to the question."""
    answers = [one for one in answers if one.lower().strip(". ") not in _FOUND_ANYWHERE]
    if contains(str(passage), answers, "strict"):
        return True
    words, asked = set(content_words(str(passage))), set(content_words(question))
    telling = (set(content_words(one)) - asked or set(content_words(one)) for one in answers)
    return any(own and 2 * len(own & words) >= len(own) for own in telling)


def stretches(passage: Passage) -> set[tuple[str, ...]]:
    """Overlapping chunks, and copies of a page, share one of these."""
    words = plain_words(passage.text)
    starts = range(max(1, len(words) - _WORDS_IN_A_COPY + 1))
    return {tuple(words[start : start + _WORDS_IN_A_COPY]) for start in starts}
