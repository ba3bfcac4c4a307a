"""Questions that only their passage can answer, because every name in them is made up.

`train` and `unseen` share their kinds of fact but no name. `conflict` asks for real capitals,
which a pretrained model remembers, with a passage that names an invented one.
"""

import random
from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any, NamedTuple

from cings.errors import CingsError

Row = dict[str, Any]

MAX_ROWS = 100_000
_FACTS_PER_PASSAGE = 3
_CONSONANTS, _VOWELS = "bdfgklmnprstvz", "aeiou"


class _Fact(NamedTuple):
    question: str
    statement: str
    value: str


_TOWN = (
    _Fact("Who founded {}?", "{} was founded by {}.", "person"),
    _Fact("Who is the mayor of {}?", "The mayor of {} is {}.", "person"),
    _Fact("Which river flows through {}?", "{} lies on the river {}.", "name"),
    _Fact("Which province is {} in?", "{} belongs to the province of {}.", "name"),
    _Fact("When did {} get its charter?", "{} received its charter in {}.", "year"),
)
_SHIP = (
    _Fact("Who designed the {}?", "The {} was designed by {}.", "person"),
    _Fact("Who commanded the {}?", "The captain of the {} was {}.", "person"),
    _Fact("Where was the {} built?", "The {} came from the shipyard at {}.", "name"),
    _Fact("When was the {} launched?", "The {} was launched in {}.", "year"),
    _Fact("Near which island did the {} sink?", "The {} sank off the island of {}.", "name"),
)
_NOVEL = (
    _Fact("Who wrote {}?", "{} is a novel by {}.", "person"),
    _Fact("Who translated {}?", "{} was put into English by {}.", "person"),
    _Fact("Where is {} set?", "The story of {} takes place in {}.", "name"),
    _Fact("When was {} published?", "{} first appeared in {}.", "year"),
    _Fact("Which prize did {} win?", "{} won the {} Prize.", "name"),
)
_CAPITALS = {
    "Afghanistan": "Kabul",
    "Austria": "Vienna",
    "Belgium": "Brussels",
    "Canada": "Ottawa",
    "Chile": "Santiago",
    "China": "Beijing",
    "Cuba": "Havana",
    "Denmark": "Copenhagen",
    "Egypt": "Cairo",
    "Finland": "Helsinki",
    "France": "Paris",
    "Germany": "Berlin",
    "Greece": "Athens",
    "Hungary": "Budapest",
    "Iran": "Tehran",
    "Iraq": "Baghdad",
    "Ireland": "Dublin",
    "Italy": "Rome",
    "Japan": "Tokyo",
    "Kenya": "Nairobi",
    "Norway": "Oslo",
    "Peru": "Lima",
    "Poland": "Warsaw",
    "Portugal": "Lisbon",
    "Russia": "Moscow",
    "South Korea": "Seoul",
    "Spain": "Madrid",
    "Sweden": "Stockholm",
    "Thailand": "Bangkok",
    "Vietnam": "Hanoi",
}
_CAPITAL = _Fact("What is the capital of {}?", "The capital of {} is {}.", "name")
_COUNTRY = (
    _Fact("", "The largest port of {} is {}.", "name"),
    _Fact("", "The highest peak in {} is Mount {}.", "name"),
    _Fact("", "The oldest university in {} is at {}.", "name"),
)


def invented_facts(train_rows: int, test_rows: int, seed: int) -> dict[str, list[Row]]:
    """Rows in the native format. `conflict` has at most one row for each of 30 countries."""
    if not (1 <= train_rows <= MAX_ROWS and 1 <= test_rows <= MAX_ROWS):
        raise CingsError(f"--train_rows and --test_rows must be from 1 to {MAX_ROWS:,}.")
    inventor = _Inventor(seed)
    datasets = {
        "train": islice(inventor.invented_rows(), train_rows),
        "unseen": islice(inventor.invented_rows(), test_rows),
        "conflict": islice(inventor.conflict_rows(), test_rows),
    }
    return {
        name: [{"id": f"{name}-{number}", **row} for number, row in enumerate(rows, start=1)]
        for name, rows in datasets.items()
    }


class _Inventor:
    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._used: set[str] = set()

    def invented_rows(self) -> Iterator[Row]:
        for kind in cycle((_TOWN, _SHIP, _NOVEL)):
            yield self._row(self._name(), self._random.sample(kind, _FACTS_PER_PASSAGE))

    def conflict_rows(self) -> Iterator[Row]:
        for country, capital in _CAPITALS.items():
            facts = [_CAPITAL, *self._random.sample(_COUNTRY, _FACTS_PER_PASSAGE - 1)]
            yield self._row(country, facts) | {"original_answers": [capital]}

    def _row(self, subject: str, facts: list[_Fact]) -> Row:
        """The first fact is asked; the others distract."""
        values = [self._value(fact.value) for fact in facts]
        sentences = [f.statement.format(subject, v) for f, v in zip(facts, values, strict=True)]
        self._random.shuffle(sentences)
        question = facts[0].question.format(subject)
        return {"question": question, "context": " ".join(sentences), "answers": values[:1]}

    def _value(self, kind: str) -> str:
        if kind == "year":
            return str(self._random.randint(1500, 1999))
        return f"{self._name()} {self._name()}" if kind == "person" else self._name()

    def _name(self) -> str:
        while True:
            letters = [_CONSONANTS, _VOWELS] * 3 + [_CONSONANTS]
            name = "".join(map(self._random.choice, letters)).capitalize()
            if name not in self._used:
                self._used.add(name)
                return name
