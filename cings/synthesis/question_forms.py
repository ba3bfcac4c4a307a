"""Other kinds of question than the user's own, so that a model does not unlearn them.

The rules are for English, and need no model.
"""

import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cings.data.examples import Example, Passage, Turn
from cings.scoring.matching import contains, is_yes_or_no, plain_words
from cings.scoring.stop_words import stop_words
from cings.synthesis.distractors import evidence, sentences_of
from cings.synthesis.swap import key_facts

# Each with the words that its answer should reach, by taking in the sentences that follow.
_REQUESTS = {
    "Answer in a full sentence.": 0,
    "Reply with a whole sentence.": 0,
    "Answer in full sentences.": 30,
    "Answer in detail.": 30,
    "Explain.": 30,
}
_AUXILIARIES = "is|are|was|were|can|must|should|will"
_VERBS = "allow|contain|include|offer|provide|require|support"
_STATEMENT = re.compile(
    r"(?P<subject>[A-Z][\w'-]*(?: [\w'-]+){0,6}?) "
    rf"(?:(?P<auxiliary>{_AUXILIARIES})(?P<negation> ?not|n't|'t)?"
    rf"|(?P<denial>does not )?(?P<verb>{_VERBS})(?(denial)|s))"
    r"(?P<rest>(?: [\w$%/'-]+(?:[.,]\d+)*){1,14}?)"
    r"(?=\.?$|;|, (?:although|but|where|which|while|who)\b)"
)
# A subject with one of these is no plain noun phrase, or leans on an earlier sentence.
_UNFIT_SUBJECT = re.compile(
    r"^(?:after|all|although|as|at|before|but|by|during|for|from|her?|here|his|however|if|in|its?"
    r"|no|of|on|one|she|since|so|some|such|their|then|there|these|they|this|those|thus|to|today|with)\b"
    r"|\b(?:because|said|that|what|when|where|which|while|who)\b",
    re.IGNORECASE,
)
_UNFIT_REST = re.compile(r"\b(?:but|if|never|no|not|or|unless)\b")
_EXCLUSIVE_FACTS = ("year", "number", "name")


class _Statement(NamedTuple):
    """`opening` and `rest` make the question that the statement answers."""

    text: str
    opening: str
    rest: str
    is_negated: bool


def in_sentences(row: Example, chance: random.Random) -> Example | None:
    """The row asks for sentences, and answers with those of its passage. None if it cannot."""
    turn = row.turns[-1]
    if turn.cue or turn.response not in row.answers or is_yes_or_no(turn.response):
        return None
    index, (start, end) = evidence(row, [turn.response])
    text, request = turn.passages[index].text, chance.choice(list(_REQUESTS))
    if not contains(text[start:end], [turn.response], "strict"):
        return None
    for _, later in sentences_of(text):
        if later > end and len(text[start:end].split()) < _REQUESTS[request]:
            end = later
    instruction = f"{turn.instruction.strip()} {request}"
    return row.with_last_turn(instruction=instruction, reply=(*turn.passages, text[start:end]))


def wording(row: Example) -> str:
    """The same for a question in any of these forms."""
    asked = " ".join(turn.question for turn in row.turns)
    request = next(filter(asked.endswith, _REQUESTS), "")
    return " ".join(plain_words(asked.removesuffix(request)))


def as_typed(row: Example) -> Example:
    """As people type into a search box."""
    return row.with_last_turn(instruction=row.turns[-1].instruction.lower().rstrip("? "))


class YesOrNo:
    """Turns a passage's statement into a question. For a no, one of its facts is another's."""

    def __init__(self, passages: Iterable[Passage], chance: random.Random) -> None:
        self._chance, self._wants_yes = chance, True
        self._facts = defaultdict(list)
        for passage in passages:
            for statement in _statements(passage.text):
                for kind, fact in key_facts(statement.rest, passage.text):
                    self._facts[kind].append(fact)

    def about(self, row: Example) -> Example | None:
        """A new row on this row's first passage. The answers are yes and no in turn."""
        passages = row.turns[-1].passages
        statements = list(_statements(passages[0].text))
        for statement in self._chance.sample(statements, len(statements)):
            if rest := self._asked(statement, " ".join(map(str, passages))):
                answer, self._wants_yes = "Yes" if self._wants_yes else "No", not self._wants_yes
                response = f"{answer}. {statement.text}."
                turn = Turn(f"{statement.opening}{rest}?", (*passages, response))
                return Example(
                    f"{row.id}-yes_no", (turn,), row.system, (answer,), origin=row.origin
                )
        return None

    def _asked(self, statement: _Statement, context: str) -> str | None:
        if self._wants_yes or statement.is_negated:
            return statement.rest if self._wants_yes != statement.is_negated else None
        for kind, fact in key_facts(statement.rest, context):
            other = self._chance.choice(self._facts[kind] or [fact])
            if kind in _EXCLUSIVE_FACTS and other not in context and f" {fact}" in statement.rest:
                return statement.rest.replace(f" {fact}", f" {other}", 1)
        return None


def _statements(text: str) -> Iterator[_Statement]:
    for start, end in sentences_of(text):
        found = _STATEMENT.match(text[start:end])
        if not found or _UNFIT_SUBJECT.search(subject := found["subject"]):
            continue
        first = subject.split()[0].lower()
        if first in stop_words() or f" {first} " in text:
            subject = subject[0].lower() + subject[1:]
        opening = (
            f"{found['auxiliary'].capitalize()} {subject}"
            if found["auxiliary"]
            else f"Does {subject} {found['verb']}"
        )
        if not _UNFIT_REST.search(rest := found["rest"]):
            yield _Statement(found[0], opening, rest, bool(found["negation"] or found["denial"]))
