"""Responses that say where their answer stands, by a passage's number or by quoting it."""

from collections.abc import Sequence
from typing import NamedTuple

from cings.data.examples import Example
from cings.data.reasoning import with_reasoning
from cings.scoring.answers import contains
from cings.scoring.sentences import sentence_spans, without_citations
from cings.scoring.support.words import content_words

_WORDS_PER_SENTENCE = 60


class Bearing(NamedTuple):
    """How much a text has to do with a question and its answer. The greater, the more."""

    has_answer: bool
    shared_words: int


def bearing(text: str, example: Example, answers: Sequence[str]) -> Bearing:
    wanted = set(content_words(" ".join([example.turns[-1].question, *answers])))
    return Bearing(bool(contains(text, answers, "strict")), len(wanted & set(content_words(text))))


def with_citations(example: Example) -> Example:
    """Each follows its sentence, so that a model has answered before it can drift into numbers."""
    turn = example.turns[-1]
    response = without_citations(turn.response)  # Its own would count other passages.
    for start, end in reversed(sentence_spans(response, _WORDS_PER_SENTENCE)):
        number, _ = _evidence(example, [response[start:end]])
        place = end - (response[end - 1] in ".!?")
        response = f"{response[:place]} [{number}]{response[place:]}"
    return example.with_last_turn(reply=(*turn.passages, response))


def with_quotation(example: Example) -> Example:
    """It stands as reasoning, which scores leave out. Before a refusal it is the nearest miss."""
    turn, (_, sentence) = example.turns[-1], _evidence(example, example.answers)
    response = with_reasoning(sentence, turn.response)
    return example.with_last_turn(reply=(*turn.passages, response))


def _evidence(example: Example, answers: Sequence[str]) -> tuple[int, str]:
    """The sentence that best states the answer, after its passage's number, which counts from 1."""
    turn = example.turns[-1]
    sentences = [
        (number, passage.text[start:end])
        for number, passage in enumerate(turn.passages, start=1)
        if passage.gold or not example.answerable
        for start, end in sentence_spans(passage.text, _WORDS_PER_SENTENCE) or [(0, 0)]
    ]
    return max(sentences, key=lambda numbered: bearing(numbered[1], example, answers))
