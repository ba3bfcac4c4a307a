"""Yes-or-no questions about what a photograph shows, made by rule from its labels or captions."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, permutations
from typing import NamedTuple

OBJECTS_PER_PHOTOGRAPH = 3
_PHOTOGRAPHS_PER_NOUN = 8
_ATTEMPTS = 50
# A word between an article and the end of its phrase is nearly always a noun that can be counted.
_NOUN = re.compile(r"\ban? ([a-z]{3,})(?=$| ?\.| (?:and a|at|in|is|on|with)\b)")
# Captions seldom say "person", which is the commonest label.
_PEOPLE = frozenset(
    {"baby", "boy", "child", "children", "crowd", "girl", "guy", "kid", "lady", "man", "men"}
    | {"people", "person", "player", "toddler", "woman", "women"}
)


@dataclass(frozen=True)
class Photograph:
    """`objects` is None where nobody has listed them."""

    name: str
    captions: tuple[str, ...]
    objects: tuple[str, ...] | None

    @cached_property
    def mentions(self) -> Counter[str]:
        """How many captions have each word or pair of words, in the singular."""
        return Counter(term for caption in self.captions for term in _terms(caption))

    def shows(self, name: str) -> bool | None:
        """None if it is not known, since a word in one caption of several may be a slip."""
        if self.objects is not None:
            return name in self.objects
        count = self.mentions[_singular(name)]
        return True if count >= min(2, len(self.captions)) else None if count else False


class Question(NamedTuple):
    photograph: Photograph
    object: str
    is_shown: bool

    @property
    def text(self) -> str:
        article = "an" if self.object[0] in "aeiou" else "a"
        return f"Is there {article} {self.object} in the image?"


def caption_nouns(photographs: Iterable[Photograph]) -> set[str]:
    uses: Counter[str] = Counter()
    for photograph in photographs:
        uses.update({noun for text in photograph.captions for noun in _NOUN.findall(text.lower())})
    return {noun for noun, count in uses.items() if count >= _PHOTOGRAPHS_PER_NOUN}


def paired_questions(
    photographs: Sequence[Photograph], names: Collection[str], chance: random.Random
) -> Iterator[Question]:
    """Each yes has a no about the same object, so a model that does not look scores 50."""
    for photograph in photographs:
        for name in _some_shown(photograph, names, chance):
            others = (chance.choice(photographs) for _ in range(_ATTEMPTS))
            if other := next((one for one in others if one.shows(name) is False), None):
                yield Question(photograph, name, True)
                yield Question(other, name, False)


def pope_questions(
    photographs: Sequence[Photograph], labelled: Sequence[Photograph], chance: random.Random
) -> dict[str, list[Question]]:
    """POPE's three ways to choose an absent object, by the habits of the `labelled` photographs."""
    frequency = Counter(name for one in labelled for name in one.objects or ())
    together = Counter(pair for one in labelled for pair in permutations(one.objects or (), 2))
    splits: dict[str, list[Question]] = defaultdict(list)
    for photograph in photographs:
        absent = sorted(name for name in frequency if not photograph.shows(name))
        shown = _some_shown(photograph, frequency, chance)[: len(absent)]
        company = {name: sum(together[name, other] for other in shown) for name in absent}
        lures = {
            "random": chance.sample(absent, len(shown)),
            "popular": sorted(absent, key=frequency.__getitem__, reverse=True),
            "adversarial": sorted(absent, key=company.__getitem__, reverse=True),
        }
        for split, names in lures.items():
            for there, lure in zip(shown, names, strict=False):
                splits[split].append(Question(photograph, there, True))
                splits[split].append(Question(photograph, lure, False))
    return dict(splits)


def _some_shown(photograph: Photograph, names: Collection[str], chance: random.Random) -> list[str]:
    shown = sorted(filter(photograph.shows, names))
    return chance.sample(shown, min(len(shown), OBJECTS_PER_PHOTOGRAPH))


def _terms(caption: str) -> set[str]:
    words = re.findall(r"[a-z]+", caption.lower())
    pairs = map(" ".join, pairwise(words))
    terms = {_singular(term) for term in (*words, *pairs)}
    return terms | {"person"} if terms & _PEOPLE else terms


def _singular(term: str) -> str:
    return term.removesuffix("s")
