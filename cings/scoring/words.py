"""The words of a text that say something, the sentences that share them, and its language."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import regex

from cings.scoring.matching import strict_tokens
from cings.scoring.sentences import sentence_spans
from cings.scoring.stop_words import stop_words

# With these an answer talks about its passages, or to its reader.
_DISCOURSE = """according additionally also answer answers article based context document documents
    further furthermore given help helps hope however information know let mention mentioned
    mentions moreover note overall passage passages please provide provided provides question
    questions said says source sources state stated states step steps summary sure text therefore
    thus words yes"""
_CONNECTIVES = """along among another could despite due either etc following include included
    includes including like may might must per several various using via whether within would"""
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
_DIGITS = {word: str(number) for number, word in enumerate(_NUMBERS.split()) if word != "one"}
_REFERENCE = re.compile(
    r"\b(?:passage|document|source|step)s? ?\d+(?:(?:, | and | & |, and |-)\d+\b)*|\b\d+ words\b",
    re.I,
)
_UNIT = re.compile(r"\b(\d+)(?:(?:st|nd|rd|th)\b|(?=[A-Za-z]{1,3}\b))")  # as in 14th or 6pm
_ENDING = re.compile(r"(?<=\w{3})(?:ies|ied|ing|ed|es|ly|e|y|(?<!s)s)$")
_COURTESY = re.compile(
    r"\b(?:sure|certainly|of course|absolutely|okay|hello|hi there"
    r"|thanks?(?: you)?(?: for asking)?|have a (?:good|great|nice) day"
    r"|you(?:'re| are) (?:very |most )?welcome|my pleasure|no problem"
    r"|(?:good|great|excellent) question|(?:happy|glad) (?:to|I could) (?:help|assist|clarify)"
    r"|sorry(?: to hear)?|I understand|hope (?:this|that) helps|let me know|feel free to ask"
    r"|(?:need|want|like) (?:anything else|(?:more|further) (?:details?|help|assistance))"
    r"|anything else|(?:key|main) (?:points?|takeaways?|details|facts)|in (?:summary|short))\b",
    re.IGNORECASE,
)
_STEM_LETTERS = 6
_NAME = re.compile(r"(?<=[\w,;(\"] )[A-Z][\w-]*|\b[A-Z]{2,}\w*")

_WORDS_PER_PIECE = 45

_ENGLISH = stop_words()
_OTHERS = [
    frozenset(word for word in stop_words(name) if len(word) > 1)
    for name in ("GERMAN", "DUTCH", "FRENCH", "SPANISH", "PORTUGUESE", "ITALIAN", "SWEDISH")
]
_WORD = regex.compile(r"(?<![_\p{L}\p{M}])\p{L}[\p{L}\p{M}]*+(?!_)")  # and no part of a_name
_MOST_ACCENTED = 0.25  # of the words in lower case, since names have accents in English too
_CHARACTERS_READ = 4000


def content_words(text: str) -> list[str]:
    """Their stems, so that `builds` is found in a passage that says `building`."""
    tokens = strict_tokens(_UNIT.sub(r"\1 ", _REFERENCE.sub(" ", text)))
    return [_stem(token) for token in tokens if token not in _empty_words()]


def is_chatter(sentence: str) -> bool:
    """Whether it only greets, offers help, or announces what follows."""
    rest, courtesies = _COURTESY.subn(" ", sentence.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    return bool(courtesies or sentence.endswith(":")) and not content_words(rest)


def names_and_numbers(text: str) -> set[str]:
    """Those of the content words that a paraphrase would keep."""
    numbers = {word for word in content_words(text) if any(map(str.isdigit, word))}
    return numbers | set(content_words(" ".join(_NAME.findall(text))))


@cache
def _empty_words() -> frozenset[str]:
    return stop_words().union(_DISCOURSE.split(), _CONNECTIVES.split())


@lru_cache(2**16)
def _stem(token: str) -> str:
    if token in _DIGITS or not token.isalpha():
        return _DIGITS.get(token, token)
    return _ENDING.sub("", token)[:_STEM_LETTERS]


class Excerpt(NamedTuple):
    passage: int
    text: str


class Evidence:
    def __init__(self, passages: Sequence[str]) -> None:
        self._excerpts = [
            Excerpt(number, passage[start:end])
            for number, passage in enumerate(passages)
            for start, end in sentence_spans(passage, _WORDS_PER_PIECE)
        ]
        self._places: dict[str, list[int]] = defaultdict(list)
        for place, excerpt in enumerate(self._excerpts):
            for word in set(content_words(excerpt.text)):
                self._places[word].append(place)

    def __contains__(self, word: str) -> bool:
        return word in self._places

    def closest(self, claim: str, most: int, least_words: int = 1) -> list[Excerpt]:
        """Each next one has the most of the claim's words that are still lacking, rare ones above
        all, and after the first at least `least_words`. They come in their passages' order.
        """
        return [self._excerpts[place] for place in sorted(self._chosen(claim, most, least_words))]

    def passage_for(self, claim: str) -> int | None:
        return next((self._excerpts[place].passage for place in self._chosen(claim, 1)), None)

    def _chosen(self, claim: str, most: int, least_words: int = 1) -> list[int]:
        lacking, chosen = sorted(set(filter(self.__contains__, content_words(claim)))), list[int]()
        while lacking and len(chosen) < most:
            scores: Counter[int] = Counter()
            for places in map(self._places.__getitem__, lacking):
                rarity = math.log(1 + len(self._excerpts) / len(places))
                scores.update(dict.fromkeys(places, rarity))
            best = max(scores, key=lambda place: (scores[place], -place))
            rest = [word for word in lacking if best not in self._places[word]]
            if chosen and len(lacking) - len(rest) < least_words:
                break
            chosen, lacking = [*chosen, best], rest
        return chosen


def is_english(text: str) -> bool:
    """A few words that could be of any language pass for English."""
    words = _WORD.findall(text[:_CHARACTERS_READ])
    letters = "".join(words)
    if 2 * len(regex.findall(r"\p{Latin}", letters)) < len(letters):
        return False
    common = [word for word in words if word.islower()]
    accented = sum(not word.isascii() for word in common)
    if accented > 1 and accented > _MOST_ACCENTED * len(common):
        return False
    distinct = {*(word.lower() for word in words[:1]), *common}
    foreign = max(len(distinct & (other - _ENGLISH)) for other in _OTHERS)
    return foreign < 2 or foreign <= len(distinct & _ENGLISH)
