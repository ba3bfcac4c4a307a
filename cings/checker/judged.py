"""The judge as the checker's back end. It says which sentences are supported, not which words."""

import re
from collections.abc import Sequence

from cings.checker.claims import Backend, Claims, Verdict
from cings.judge.client import Form, Judge, Question, one_of
from cings.scoring.words import Evidence

_INSTRUCTIONS = """\
The sentences above answer the question. For each sentence, decide whether the passages state it \
or plainly imply it, all of it. What you know yourself does not count. Reply with one line for \
each sentence: its number, a full stop, and the number of the passage that supports it most, or \
0 if it is not supported. For example, "1. 2" or "1. 0"."""
_LINE = re.compile(r"^\W*(\d{1,4})[.:)]\W*?\s(?:passage )?\W*(\d{1,4})\b", re.M | re.I)
_MOST_CHARACTERS, _EXCERPTS_PER_CLAIM = 24_000, 6


class JudgedBackend(Backend):
    def __init__(self, judge: Judge) -> None:
        self._judge = judge

    def verdicts(self, answers: Sequence[Claims], device: str | None) -> list[list[Verdict] | str]:
        is_dry = self._judge.options.dry_run
        why = "this is a dry run" if is_dry else "the judge gave no usable reply"
        return [one or why for one in self._judge.ask(list(map(_question, answers)))]


def _question(claims: Claims) -> Question[list[Verdict]]:
    count, choices = len(claims.sentences), range(len(claims.passages) + 1)

    def parse(reply: str) -> list[Verdict] | None:
        found = {int(sentence): int(passage) for sentence, passage in _LINE.findall(reply)}
        numbers = [found.get(sentence, -1) for sentence in range(1, count + 1)]
        if not all(number in choices for number in numbers):
            return None
        return [
            Verdict(1.0, number - 1) if number else Verdict(0.0, None, ((*place, 0.0),))
            for number, place in zip(numbers, claims.sentences, strict=True)
        ]

    material = {
        "passages": dict(enumerate(_within_limit(claims), start=1)),
        "question": claims.question,
        "sentences": dict(enumerate(claims.texts, start=1)),
    }
    return Question(material, _INSTRUCTIONS, parse, form=Form.for_each(count, one_of(choices)))


def _within_limit(claims: Claims) -> Sequence[str]:
    """Of long passages, the judge sees the parts that share words with the claims."""
    if sum(map(len, claims.passages)) <= _MOST_CHARACTERS:
        return claims.passages
    evidence = Evidence(claims.passages)
    found = (evidence.closest(sentence, _EXCERPTS_PER_CLAIM) for sentence in claims.texts)
    excerpts = dict.fromkeys(one for own in found for one in own)
    return [
        " … ".join(one.text for one in excerpts if one.passage == number)
        for number in range(len(claims.passages))
    ]
