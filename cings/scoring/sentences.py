"""Where a text's sentences are, and what they cite."""

import re
from collections.abc import Iterator

from sentencex import get_sentence_boundaries

# A line that goes on in lower case was only wrapped.
_LINE = re.compile(r"(?:[^\n]|(?<=[\w,])\r?\n(?=[a-z]))+")
_LIST_MARKER = re.compile(r"(?:[\s*•#>+-]*\s)?(?:\(?\d{1,2}[.)]\s+)?(?=\S)")
_NUMBER_ALONE = re.compile(r"\s*\d{1,2}\.\s+")
_NUMBERS = r"\d{1,3}(?: ?(?:[,&-]|and|, and) ?\d{1,3}){0,20}"
_SOURCE = r"(?:doc|document|source|passage|ref|cite|citation|id)s?[:_ ]{0,2}"
# As in [1], [1-2], [^1], [doc1], [ID:0], [1](url), (Passage 2), and OpenAI's 【4:0†source】.
MARKER = re.compile(
    rf" ?(?i:\[\[?(?:\^|{_SOURCE})?{_NUMBERS}\]\]?(?:\(https?://[^\s()]{{1,2000}}\))?"
    rf"|\({_SOURCE}{_NUMBERS}\)|<sup>\[{_NUMBERS}\]</sup>|(?<=[.!?])<sup>{_NUMBERS}</sup>"
    r"|\[source: [^\[\]\n]{1,100}\]|【[^【】\n]{0,80}†[^【】\n]{0,200}】|【\d{1,3}】)"
)
_NUMBERS_OF_A_MARKER = re.compile(rf"(?i)^\W*(?:sup>\W?|{_SOURCE})?({_NUMBERS})[\])<】]")
_LEADING_CITATIONS = re.compile(rf"(?:{MARKER.pattern})+\.?")

Offsets = tuple[int, int]


def sentence_spans(text: str, most_words: int) -> list[Offsets]:
    """A list's item or a heading is a sentence too. A longer one is cut into pieces."""
    piece = re.compile(rf"\S{{1,100}}(?:\s*\S{{1,100}}){{0,{most_words - 1}}}")
    pieces = (found for span in _whole_sentences(text) for found in piece.finditer(text, *span))
    return [found.span() for found in pieces if any(map(str.isalnum, found[0]))]


def citations_in(sentence: str) -> list[int]:
    """The passages' numbers that its markers name, each once."""
    markers = (found[0] for found in MARKER.finditer(sentence))
    return list(dict.fromkeys(number for one in markers for number in numbers_in_marker(one)))


def numbers_in_marker(marker: str) -> list[int]:
    """Counted from 1, though [ID:0] counts from 0. A marker that names a file has none."""
    if "†" in marker or not (found := _NUMBERS_OF_A_MARKER.match(marker)):
        return []
    shift, ranges = "[id" in marker.lower(), re.findall(r"(\d+)(?: ?- ?(\d+))?", found[1])
    return [n + shift for first, last in ranges for n in range(int(first), int(last or first) + 1)]


def without_citations(sentence: str) -> str:
    return MARKER.sub("", sentence).strip()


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
