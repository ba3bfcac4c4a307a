"""The parts of a sentence that could be swapped for others: numbers, names and nouns."""

import re
from collections.abc import Iterator

from cings.scoring.support.words import content_words

_NUMBER = re.compile(r"(?<![\w.,-])\d+(?:[.,]\d+)*(?![\w-]|[.,] ?\d)")
_CODE = re.compile(r"\b(?=[\w.-]*[A-Za-z])(?=[\w.-]*\d)\w+(?:[.-]\w+)*")
_CAPITALISED = re.compile(r"\b[A-Z][\w'’-]*(?: [A-Z][\w'’-]*)*")  # noqa: RUF001
_NAME = re.compile(r"[A-Z][a-z]+(?: [A-Z][a-z]+)*")
# A word that ends a phrase which an article has opened is a noun, nearly always.
_NOUN = re.compile(
    r"\b(?:an?|the|your|its|their|of|for) (?:[\w-]+ ){0,2}?([a-z]{4,})"
    r"(?<!ly)(?<!ed)(?= ?[.,;:]| ?$| (?:of|to|in|for|and|or|that|with|on|is|are|from|by)\b)"
)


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
