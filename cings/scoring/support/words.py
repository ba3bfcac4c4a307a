"""The words of a text that say something about the world."""

import re
from functools import cache, lru_cache

from cings.scoring.stop_words import stop_words
from cings.scoring.strict import strict_tokens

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
_SMALL_TALK = re.compile(
    r"(?:please )?(?:let me know|feel free|i hope|if you (?:have|need) (?:any|more|further)"
    r"|would you like|is there anything|(?:certainly|of course|(?:great|good) question)\W*$)",
    re.IGNORECASE,
)
_STEM_LETTERS = 6
_NAME = re.compile(r"(?<=[\w,;(\"] )[A-Z][\w-]*|\b[A-Z]{2,}\w*")


def content_words(text: str) -> list[str]:
    """Their stems, so that `builds` is found in a passage that says `building`."""
    tokens = strict_tokens(_UNIT.sub(r"\1 ", _REFERENCE.sub(" ", text)))
    return [_stem(token) for token in tokens if token not in _empty_words()]


def is_small_talk(sentence: str) -> bool:
    return _SMALL_TALK.match(sentence) is not None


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
