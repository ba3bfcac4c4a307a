"""Where a text's sentences are, and what they cite."""

import re
from collections.abc import Iterator

from sentencex import get_sentence_boundaries

# A line that goes on in lower case was only wrapped.
_LINE = re.compile(r"(?:[^\n]|(?<=[\w,])\r?\n(?=[a-z]))+")
_LIST_MARKER = re.compile(r"(?:[\s*•#>+-]*\s)?(?:\(?\d{1,2}[.)]\s+)?(?=\S)")
_NUMBER_ALONE = re.compile(r"\s*\d{1,2}\.\s+")
_CITATION = re.compile(r" ?\[(\d{1,3}(?: ?, ?\d{1,3})*)\]")
_LEADING_CITATIONS = re.compile(rf"(?:{_CITATION.pattern})+\.?")

Offsets = tuple[int, int]


def sentence_spans(text: str, most_words: int) -> list[Offsets]:
    """A list's item or a heading is a sentence too. A longer one is cut into pieces."""
    piece = re.compile(rf"\S{{1,100}}(?:\s*\S{{1,100}}){{0,{most_words - 1}}}")
    pieces = (found for span in _whole_sentences(text) for found in piece.finditer(text, *span))
    return [found.span() for found in pieces if any(map(str.isalnum, found[0]))]


def citations_in(sentence: str) -> list[int]:
    """The numbers in [1], [1][2] or [1, 2], each once."""
    numbers = (number for found in _CITATION.findall(sentence) for number in found.split(","))
    return list(dict.fromkeys(map(int, numbers)))


def without_citations(sentence: str) -> str:
    return _CITATION.sub("", sentence).strip()


def _whole_sentences(text: str) -> Iterator[Offsets]:
    for line in _LINE.finditer(text):
        marker = _LIST_MARKER.match(text, *line.span())
        start = offset = marker.end() if marker else line.start()
        for found in get_sentence_boundaries("en", text[offset : line.end()]):
            end = offset + found["end_index"]
            if cited := _LEADING_CITATIONS.match(text, end - text[end - 1].isspace(), line.end()):
                end = cited.end()  # What follows the full stop belongs to the sentence before it.
            if start < end and not _NUMBER_ALONE.fullmatch(text, start, min(end, line.end() - 1)):
                yield start, end
            start = max(start, end)
