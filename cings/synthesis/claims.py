"""Rows for a checker, with no model: right answers, and the same made wrong by rule."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cings.data.examples import Example
from cings.scoring.matching import contains, leading_yes_or_no
from cings.scoring.refusals import is_refusal
from cings.scoring.sentences import Offsets, without_citations
from cings.synthesis.distractors import may_answer, sentences_of, word_set
from cings.synthesis.outcome import Outcome
from cings.synthesis.swap import key_facts

_TRIES = 30
_AUXILIARY = re.compile(
    r"\b(?:is|are|was|were|can|will|must|should|does|do|did)\b(?!'|\u2019)( not)?"
)
_NEGATIVE = re.compile(r"\b(?:not|no|never|cannot|only|or|if|unless)\b|n't", re.IGNORECASE)


class _Claim(NamedTuple):
    example: Example  # with the passages against which it is judged
    text: str
    span: Offsets | None


def claims_from(examples: Sequence[Example], seed: int) -> Outcome:
    """Each row's answer is taken to be right. It comes once as it is, and once with a flaw."""
    outcome, chance = Outcome(), random.Random(seed)
    usable = [row for row in examples if not _obstacle(row)]
    flaws = _Flaws(usable, chance)
    for row in examples:
        if obstacle := _obstacle(row):
            outcome.add("supported", row, obstacle)
            continue
        kinds = chance.sample(list(flaws.kinds), len(flaws.kinds))
        made = ((kind, claim) for kind in kinds if (claim := flaws.kinds[kind](row)))
        kind, flawed = next(made, ("", None))
        if not flawed:  # Alone, the right one would teach that all is supported.
            outcome.add("supported", row, "no rule makes this answer wrong")
            continue
        outcome.add("supported", row, _labelled(_Claim(row, _said(row), None), "supported"))
        outcome.add(kind, row, _labelled(flawed, kind))
    return outcome.shuffled(chance)


def _obstacle(row: Example) -> str:
    if not row.turns[-1].passages:
        return "the row has no passage"
    is_answer = row.answerable and _said(row) and not is_refusal(_said(row))
    return "" if is_answer else "the row has no answer"


def _said(row: Example) -> str:
    return without_citations(row.turns[-1].response)


def _context(row: Example) -> str:
    return "\n".join(map(str, row.turns[-1].passages))


def _labelled(claim: _Claim, kind: str) -> Example:
    row, turn = claim.example, claim.example.turns[-1]
    spans = [{"start": claim.span[0], "end": claim.span[1]}] if claim.span else []
    alone = replace(turn, reply=(*turn.passages, claim.text))
    labels = {"supported": not spans, "spans": spans}
    return Example(f"{row.id}-{kind.replace(' ', '-')}", (alone,), metadata=labels)


class _Flaws:
    """Each of the `kinds` gives a row's answer with one flaw, or None where its rule cannot."""

    def __init__(self, rows: Sequence[Example], chance: random.Random) -> None:
        self._rows, self._chance = [(row, _context(row)) for row in rows], chance
        facts: dict[str, dict[str, None]] = defaultdict(dict)
        for row, context in self._rows:
            for kind, fact in key_facts(_said(row), context):
                facts[kind][fact] = None
        self._facts = {kind: list(own) for kind, own in facts.items()}
        self.kinds = {
            "changed fact": self._changed_fact,
            "negated": self._negated,
            "added sentence": self._added_sentence,
            "other answer": self._other_answer,
            "other passages": self._other_passages,
        }

    def _changed_fact(self, row: Example) -> _Claim | None:
        said, context = _said(row), _context(row)
        known = f"{context} {row.turns[-1].question} {said}"
        for kind, fact in key_facts(said, context):
            place = re.search(rf"(?<!\w){re.escape(fact)}(?!\w)", said)
            donors = self._chance.choices(self._facts[kind], k=_TRIES)
            new = next((one for one in donors if one.lower() not in known.lower()), None)
            if (
                place
                and new
                and not kind.startswith("noun")
                and contains(context, [fact], "strict")
            ):
                return _edited(row, place.span(), new)
        return None

    def _negated(self, row: Example) -> _Claim | None:
        said = _said(row)
        if (reply := leading_yes_or_no(said)) and len(said.split()) == 1:
            return _edited(row, (0, len(said)), "No." if reply == "yes" else "Yes.")
        for start, end in sentences_of(said):
            verb = _AUXILIARY.search(said, start, end)
            rest = said[start : verb.start()] + said[verb.end() : end] if verb else ""
            if verb and not _NEGATIVE.search(rest) and not said[:end].endswith("?"):
                return _edited(row, verb.span(), verb[0][:-4] if verb[1] else f"{verb[0]} not")
        return None

    def _added_sentence(self, row: Example) -> _Claim | None:
        if not (said := _said(row)).endswith("."):
            return None
        known = word_set(_context(row))
        for other in self._others(row):
            text = _context(other)
            sentence = text[slice(*self._chance.choice(sentences_of(text)))]
            is_new = len(word_set(sentence) - known) >= max(3, len(word_set(sentence)) / 2)
            if is_new and sentence.endswith("."):
                return _Claim(
                    row, f"{said} {sentence}", (len(said) + 1, len(said) + 1 + len(sentence))
                )
        return None

    def _other_answer(self, row: Example) -> _Claim | None:
        question = row.turns[-1].question
        for said in map(_said, self._others(row)):
            if word_set(said) and not may_answer(_context(row), question, [said]):
                return None if leading_yes_or_no(said) else _Claim(row, said, (0, len(said)))
        return None

    def _other_passages(self, row: Example) -> _Claim | None:
        said, question = _said(row), row.turns[-1].question
        for other in self._others(row):
            if not may_answer(_context(other), question, [said]):
                moved = row.with_last_turn(reply=(*other.turns[-1].passages, said))
                return _Claim(moved, said, (0, len(said)))
        return None

    def _others(self, row: Example) -> list[Example]:
        """Those on the nearest subject come first, since they are the hardest to tell."""
        own, drawn = _context(row), self._chance.choices(self._rows, k=_TRIES)
        words, others = word_set(own), [(one, text) for one, text in drawn if text != own]
        others.sort(key=lambda other: -len(words & word_set(other[1])))
        return [one for one, _ in others]


def _edited(row: Example, place: Offsets, new: str) -> _Claim:
    said, (start, end) = _said(row), place
    return _Claim(row, said[:start] + new + said[end:], (start, start + len(new)))
