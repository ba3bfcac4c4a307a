"""The parts of a sentence that could be swapped for others: numbers, names and nouns."""

import re
from collections.abc import Iterator

from cings.scoring.support.words import content_words

_NUMBER = re.compile(r"(?<![\w.,-])\d+(?:[.,]\d+)*(?![\w-]|[.,] ?\d)")
_CODE = re.compile(r"\b(?=[\w.-]*[A-Za-z])(?=[\w.-]*\d)\w+(?:[.-]\w+)*|\b[A-Z]{2,}\b")
_NAME = re.compile(r"\b[A-Z][a-z]+(?: [A-Z][a-z]+)*\b(?![-'’])")  # noqa: RUF001
# A word that ends a phrase which an article has opened is a noun, nearly always.
_NOUN = re.compile(
    r"\b(?:an?|the|your|its|their|of|for) (?:[\w-]+ ){0,2}?([a-z]{4,})"
    r"(?<!ly)(?<!ed)(?= ?[.,;:]| ?$| (?:of|to|in|for|and|or|that|with|on|is|are|from|by)\b)"
)


def key_facts(sentence: str, context: str) -> Iterator[tuple[str, str]]:
    """Each with its kind, the most telling first. A sentence's first word is a name only if the
    context also has it in capitals within a sentence.
    """
    for number in _NUMBER.findall(sentence):
        yield "year" if re.fullmatch(r"1\d{3}|20\d\d", number) else "number", number
    for name in _NAME.findall(sentence):
        is_within = re.search(rf"[a-z,] {name}\b", f"{sentence}\n{context}")
        if is_within and len(content_words(name)) == len(name.split()):
            yield "name", name
    yield from (("code", code) for code in _CODE.findall(sentence))
    for noun in filter(content_words, _NOUN.findall(sentence)):
        # "a" and "an" must go on fitting, and so must a plural's verb.
        yield f"noun {noun[0] in 'aeiou'} {noun.endswith('s')}", noun
