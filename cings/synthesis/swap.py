"""Conflict rows with no model: an answer is swapped, within its passage, for another row's."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import regex

from cings.data.examples import Example
from cings.scoring.matching import WORD_CHARACTER, are_mostly_long, contains, is_long, plain_words
from cings.scoring.sentences import Offsets
from cings.scoring.words import content_words
from cings.synthesis.outcome import Outcome

_NUMBER = re.compile(r"(?<![\w.,-])\d+(?:[.,]\d+)*(?![\w-]|[.,] ?\d)")
_CODE = re.compile(r"\b(?=[\w.-]*[A-Za-z])(?=[\w.-]*\d)\w+(?:[.-]\w+)*")
_CAPITALISED = re.compile(r"\b[A-Z][\w'’-]*(?: [A-Z][\w'’-]*)*")  # noqa: RUF001
_NAME = re.compile(r"[A-Z][a-z]+(?: [A-Z][a-z]+)*")
# A word that ends a phrase which an article has opened is a noun, nearly always.
_NOUN = re.compile(
    r"\b(?:an?|the|your|its|their|of|for) (?:[\w-]+ ){0,2}?([a-z]{4,})"
    r"(?<!ly)(?<!ed)(?= ?[.,;:]| ?$| (?:of|to|in|for|and|or|that|with|on|is|are|from|by)\b)"
)

_MONTHS = "January|February|March|April|May|June|July|August|September|October|November|December"
_NUMBER_WORDS = "two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twenty|one"
# The first that matches the whole answer is its kind.
_SHAPES = {
    "year": r"1\d{3}|20\d\d",
    "date": rf"(?=.*\d)[\w ,]{{0,8}}\b({_MONTHS})\b[\w ,]{{0,12}}",
    "percentage": r"[\d.,]+ ?(%|percent|per cent)",
    "money": r"[$£€][\d.,]+( \w+illion)?",
    "month": _MONTHS,
    "number": r"[\d.,]*\d",
    "number in words": f"(?i:{_NUMBER_WORDS})",
}
_ASKS_FOR = {
    "person": r"\bwho(m|se)?\b",
    "place": r"\bwhere\b|\b(city|country|town|capital|state|river|region|island)\b",
}
_TRIES = 50
_FEW_PASSAGES, _COMMON_SHARE = 3, 0.1
# Not within a word, nor within a number such as 3.5. Chinese and Thai have an edge anywhere.
_EDGE = rf"(?!(?<={WORD_CHARACTER}){WORD_CHARACTER}|(?<=\d)[.,]\d|(?<=\d[.,])\d|\p{{M}})"
# Compiling these into a pattern for each answer would take far longer than all the searches.
_AT_AN_EDGE = regex.compile(_EDGE, regex.VERSION1).match
_AT_AN_ENDING = regex.compile(rf"\p{{L}}{{0,2}}{_EDGE}", regex.VERSION1).match
_CASELESS_NAME = regex.compile(r"[\p{Lo}\p{Lm}\p{M}·・ ]{2,20}")


def key_facts(sentence: str, context: str) -> Iterator[tuple[str, str]]:
    """Each with its kind, the most telling first. A sentence's first word is a name only if the
    context also has it in capitals within a sentence. A part of a longer name, such as either word
    of "Zed S3", is no fact, and neither is an acronym, since nothing shows what it stands for.
    """
    for number in _NUMBER.findall(sentence):
        yield "year" if re.fullmatch(r"1\d{3}|20\d\d", number) else "number", number
    runs = [re.sub("^(?:The|An?) ", "", run) for run in _CAPITALISED.findall(sentence)]
    for name in filter(_NAME.fullmatch, runs):
        is_within = re.search(rf"[a-z,] {name}\b", f"{sentence}\n{context}")
        if is_within and len(content_words(name)) == len(name.split()):
            yield "name", name
    for code in _CODE.findall(sentence):
        if not any(code in run.split() and code != run for run in runs):
            yield f"code {_shape(code)}", code
    for noun in filter(content_words, _NOUN.findall(sentence)):
        # "a" and "an" must go on fitting, and so must a plural's verb.
        yield f"noun {noun[0] in 'aeiou'} {noun.endswith('s')}", noun


def _shape(code: str) -> str:
    """The same for C3 and M5, or for t2.micro and m5.large."""
    return re.sub(r"\d+", "0", re.sub("[a-z]+", "a", re.sub("[A-Z]", "A", code)))


class Swapper:
    """Where an answer is a sentence, one fact within it is swapped, in the passage and in it."""

    def __init__(self, examples: Sequence[Example], seed: int) -> None:
        self._seed = seed
        # Among spans, a few are long too, but they are no sentences.
        self._has_sentences = are_mostly_long([row.answers for row in examples if row.answers])
        found: dict[str, dict[str, None]] = defaultdict(dict)
        for example in examples:
            if self._is_sentence(example):
                for kind, fact in _facts(example):
                    found[f"fact {kind}"][fact] = None
            elif answer := _stated(example):
                found[kind_of(example)][answer] = None
        # A word that many passages have would be in any answer, and so would pass for the new one.
        texts = {passage.text for row in examples for passage in row.turns[-1].passages}
        counts = Counter(word for text in texts for word in set(plain_words(text)))
        most = max(_FEW_PASSAGES, _COMMON_SHARE * len(texts))
        self._donors = defaultdict[str, list[str]](list)
        for kind, answers in found.items():
            is_fact = kind.startswith("fact")
            self._donors[kind] = [
                one for one in answers if not is_fact or counts[one.lower()] <= most
            ]

    def kind(self, example: Example) -> str:
        return "sentence" if self._is_sentence(example) else kind_of(example).partition(" ")[0]

    def swapped(self, example: Example) -> Example | str:
        """The new row, or the reason why there is none."""
        chance = random.Random(f"{self._seed} {example.id}")
        if not self._is_sentence(example):
            return _swapped(example, kind := kind_of(example), self._donors[kind], chance)
        sentence, reason = example.answers[0], "the answer and its passage share no fact to swap"
        for kind, fact in _facts(example):
            donors = [one for one in self._donors[f"fact {kind}"] if one not in sentence]
            made = _swapped(replace(example, answers=(fact,)), kind, donors, chance)
            if isinstance(made, str):
                reason = made
                continue
            (new,) = made.answers
            edited = _replaced(sentence, [fact], new)
            # An answer in other words is scored by the fact that it states.
            made = replace(made, answers=(edited, new), original_answers=(sentence, fact))
            return made.with_last_turn(reply=(*made.turns[-1].passages, edited))
        return reason

    def _is_sentence(self, example: Example) -> bool:
        if not (example.answerable and is_long(example.answers)):
            return False
        return self._has_sentences or bool(re.fullmatch(r"(?s)[A-Z].*[.!]", example.answers[0]))


def swap_answers(examples: Sequence[Example], seed: int) -> Outcome:
    swapper, outcome = Swapper(examples, seed), Outcome()
    for example in examples:
        outcome.add(swapper.kind(example), example, swapper.swapped(example))
    return outcome


def _facts(example: Example) -> list[tuple[str, str]]:
    """Those of the answer that its passages state, and that its question does not give away."""
    turn = example.turns[-1]
    context, asked = " ".join(one.text for one in turn.passages), set(content_words(turn.question))
    facts = list(dict.fromkeys(key_facts(example.answers[0], context)))
    if any(re.search(rule, turn.question.lower()) for rule in _ASKS_FOR.values()):
        facts.sort(key=lambda fact: fact[0] != "name")
    new = ((kind, fact) for kind, fact in facts if asked.isdisjoint(content_words(fact)))
    return [(kind, fact) for kind, fact in new if _mentions(context, [fact])]


def kind_of(example: Example) -> str:
    """By the answer's shape; for a name, also by what the question asks for."""
    answer, question = _stated(example) or "", example.turns[-1].question.lower()
    if shape := next((kind for kind, rule in _SHAPES.items() if re.fullmatch(rule, answer)), None):
        return shape
    if quantity := re.fullmatch(r"[\d.,]+ ?([^\W\d]+)", answer):
        return f"quantity {quantity[1]}"
    words = answer.removeprefix("the ").split()
    is_capitalised = 0 < len(words) <= 5 and words[0][0].isupper() and words[-1][0].isupper()
    if not (is_capitalised or _is_caseless_name(answer)):
        return "phrase"
    return next((kind for kind, rule in _ASKS_FOR.items() if re.search(rule, question)), "name")


def _is_caseless_name(answer: str) -> bool:
    """A script without capitals shows no names, so any short answer passes for one."""
    is_han = regex.search(r"\p{Han}", answer) is not None
    return bool(_CASELESS_NAME.fullmatch(answer)) and len(answer) <= (8 if is_han else 20)


def _stated(example: Example) -> str | None:
    """The first gold answer that stands in a passage as whole words."""
    texts = [passage.text for passage in example.turns[-1].passages]
    stated = (one for one in example.answers if any(_mentions(text, [one]) for text in texts))
    return next(stated, None)


def _mentions(text: str, answers: Sequence[str]) -> list[Offsets]:
    """Where the answers stand as whole words. Of two that overlap, the first or longer counts."""
    found = []
    for answer in filter(None, answers):
        start = -1
        while (start := text.find(answer, start + 1)) >= 0:
            if _AT_AN_EDGE(text, start) and _AT_AN_EDGE(text, start + len(answer)):
                found.append((start, start + len(answer)))
    apart: list[Offsets] = []
    for start, end in sorted(found, key=lambda span: (span[0], -span[1])):
        if not apart or apart[-1][1] <= start:
            apart.append((start, end))
    return apart


def _replaced(text: str, answers: Sequence[str], new: str) -> str:
    edges = [0, *chain.from_iterable(_mentions(text, answers)), len(text)]
    return new.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _stays(answer: str, text: str) -> bool:
    """Whether it is left in capitals, or with an ending: Berlins, but not Anatol for Ana."""
    if answer[-1].isdigit() or answer.casefold() not in text.casefold():
        return False
    form = rf"{regex.escape(answer[0])}(?i:{regex.escape(answer[1:])})"
    return any(
        _AT_AN_EDGE(text, found.start()) and (len(answer) > 4 or _AT_AN_ENDING(text, found.end()))
        for found in regex.finditer(form, text, regex.VERSION1, overlapped=True)
    )


def _swapped(
    example: Example, kind: str, donors: Sequence[str], chance: random.Random
) -> Example | str:
    turn = example.turns[-1]
    if not (example.answerable and _stated(example)):
        return "the answer is not in the context"
    if kind == "phrase":
        return "the answer is no name, date or number"
    if _mentions(turn.question, example.answers):
        return "the answer is in the question"
    known = " ".join([turn.question, *map(str, turn.passages)])
    # Scores go by containment, so neither answer may be found within the other.
    candidates = chance.sample(donors, min(_TRIES, len(donors)))
    unrelated = (one for one in candidates if not contains(one, example.answers))
    apart = (one for one in unrelated if not contains(" ".join(example.answers), [one]))
    if not (new := next((one for one in apart if not _mentions(known, [one])), None)):
        return "no other row has an answer of its kind"
    swapped = partial(_replaced, answers=example.answers, new=new)
    edited = tuple(
        replace(one, text=swapped(one.text), title=swapped(one.title)) for one in turn.passages
    )
    surname = example.answers[0].split()[-1:]
    if kind in ("person", "place", "name") and any(_mentions(str(one), surname) for one in edited):
        return "a part of the old name would stay"
    left = _replaced(" ".join(map(str, turn.passages)), example.answers, " ")
    if any(_stays(answer, left) for answer in example.answers):
        return "another form of the old answer would stay"
    made = replace(example, answers=(new,), original_answers=example.answers, disambiguations=())
    return replace(made, rejected="").with_last_turn(reply=(*edited, new))
