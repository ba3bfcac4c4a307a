"""Where a row's answer stands, and hard distractors: passages that a search finds but lack it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cings.data.examples import Example, Passage
from cings.retrieval.lexical import LexicalIndex
from cings.scoring.matching import contains, is_yes_or_no, plain_words
from cings.scoring.sentences import Offsets, sentence_spans, without_citations
from cings.scoring.words import content_words, names_and_numbers

_CANDIDATES = 200
_WORDS_IN_A_COPY = 10
_PASSAGES_WITH_BOILERPLATE = 3

_WORDS_PER_SENTENCE = 80


class Distractors:
    def __init__(self, passages: Iterable[Passage], most: int) -> None:
        self._candidates = _CANDIDATES + most
        self._passages = list(dict.fromkeys(passages))
        self._index = LexicalIndex()
        self._index.fill(map(str, self._passages))
        found = np.fromiter((one for each in self._passages for one in stretches(each)), np.int64)
        values, counts = np.unique(found, return_counts=True)
        self._boilerplate = set(values[counts >= _PASSAGES_WITH_BOILERPLATE].tolist())

    def of(self, example: Example, gold: Sequence[Passage]) -> Iterator[Passage]:
        """The row's own retrieved passages come first, and then the hardest."""
        question = example.turns[-1].question
        numbers = self._index.filled_up(question, min(self._candidates, len(self._passages)))
        found = dict.fromkeys([*example.retrieved, *(self._passages[n] for n in numbers)])
        return (replace(one, gold=False) for one in found if self.lacks_answer(one, example, gold))

    def lacks_answer(self, passage: Passage, example: Example, gold: Sequence[Passage]) -> bool:
        """A footer that many passages share does not make one a copy of the gold passage."""
        shared = (stretches(passage) & stretches(one) for one in gold)
        if passage in gold or not all(own <= self._boilerplate for own in shared):
            return False
        answers = (*example.answers, *example.original_answers)
        return not may_answer(str(passage), example.turns[-1].question, answers)


def may_answer(text: str, question: str, answers: Sequence[str]) -> bool:
    """Whether it has an answer, or half of the words that an answer adds to the question."""
    words, asked = word_set(text), word_set(question)
    if any(map(is_yes_or_no, answers)) and _bears_on(words, question):
        return True
    answers = [one for one in answers if not (is_yes_or_no(one) and len(one.split()) == 1)]
    telling = (word_set(one) - asked or word_set(one) for one in answers)
    is_near = any(own and 2 * len(own & words) >= len(own) for own in telling)
    return is_near or bool(contains(text, answers, "strict"))


def _bears_on(words: frozenset[str], question: str) -> bool:
    """A yes or a no is in no passage, so only the question's own words can tell."""
    asked, names = word_set(question), names_and_numbers(question)
    share = len(asked & words) / max(1, len(asked))
    return share >= 0.75 or (share >= 0.5 and bool(names) and names <= words)


@lru_cache(2**12)
def word_set(text: str) -> frozenset[str]:
    return frozenset(content_words(text))


@lru_cache(2**12)
def stretches(passage: Passage) -> frozenset[int]:
    """Hashes of its runs of words. Overlapping chunks, and copies of a page, share one."""
    words = tuple(plain_words(passage.text))
    starts = range(max(1, len(words) - _WORDS_IN_A_COPY + 1))
    return frozenset(hash(words[start : start + _WORDS_IN_A_COPY]) for start in starts)


class Relevance(NamedTuple):
    """How much a text has to do with a question and its answer. The greater, the more."""

    has_answer: bool
    shared_words: int


def relevance(text: str, example: Example, answers: Sequence[str]) -> Relevance:
    wanted = word_set(" ".join([example.turns[-1].question, *answers]))
    return Relevance(bool(contains(text, answers, "strict")), len(wanted & word_set(text)))


def sentences_of(text: str) -> list[Offsets]:
    return sentence_spans(text, _WORDS_PER_SENTENCE) or [(0, len(text))]


def evidence(example: Example, answers: Sequence[str]) -> tuple[int, Offsets]:
    """The passage, by its index, and the sentence in it that best states the answer."""
    passages = example.turns[-1].passages
    places = [
        (index, span)
        for index, passage in enumerate(passages)
        if passage.gold
        for span in sentences_of(passage.text)
    ]
    return max(
        places, key=lambda at: relevance(passages[at[0]].text[slice(*at[1])], example, answers)
    )


def with_citations(example: Example) -> Example:
    """Each follows its sentence, so that a model has answered before it can drift into numbers."""
    turn = example.turns[-1]
    response = without_citations(turn.response)  # Its own would count other passages.
    for start, end in reversed(sentences_of(response)):
        index, _ = evidence(example, [response[start:end]])
        place = end - response[:end].endswith((".", "!", "?"))
        response = f"{response[:place]} [{index + 1}]{response[place:]}"
    return example.with_last_turn(reply=(*turn.passages, response))
