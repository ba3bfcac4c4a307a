"""Tells English from other languages, well enough to say when an English model is out of place."""

import regex

from cings.scoring.stop_words import stop_words

_ENGLISH = stop_words()
_OTHERS = [
    frozenset(word for word in stop_words(name) if len(word) > 1)
    for name in ("GERMAN", "DUTCH", "FRENCH", "SPANISH", "PORTUGUESE", "ITALIAN", "SWEDISH")
]
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_MOST_ACCENTED = 0.25  # of the words in lower case, since names have accents in English too
_CHARACTERS_READ = 4000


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
