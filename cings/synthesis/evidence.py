"""Where in its passages a row's answer stands, and responses that cite that place."""

from collections.abc import Sequence
from typing import NamedTuple

from cings.data.examples import Example
from cings.scoring.answers import contains
from cings.scoring.sentences import Span, sentence_spans, without_citations
from cings.synthesis.distractors import word_set

_WORDS_PER_SENTENCE = 80


class Relevance(NamedTuple):
    """How much a text has to do with a question and its answer. The greater, the more."""

    has_answer: bool
    shared_words: int


def relevance(text: str, example: Example, answers: Sequence[str]) -> Relevance:
    wanted = word_set(" ".join([example.turns[-1].question, *answers]))
    return Relevance(bool(contains(text, answers, "strict")), len(wanted & word_set(text)))


def sentences_of(text: str) -> list[Span]:
    return sentence_spans(text, _WORDS_PER_SENTENCE) or [(0, len(text))]


def evidence(example: Example, answers: Sequence[str]) -> tuple[int, Span]:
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
