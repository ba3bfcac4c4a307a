"""What an answer claims: its sentences, without the markup and the courtesies around them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cings.scoring.matching import is_yes_or_no, plain_words
from cings.scoring.refusals import is_refusal
from cings.scoring.sentences import MARKER, Offsets, numbers_in_marker, sentence_spans
from cings.scoring.words import content_words, is_chatter, names_and_numbers

THRESHOLD = 0.5  # the least support of a word that is supported

_WORDS_PER_CLAIM = 80
_CODE = re.compile(r"^```.*\n(?s:.*?)^```|`[^`\n]+`", re.MULTILINE)
_FENCE = re.compile(r"^```.*|`", re.MULTILINE)
# Of each, all but the group is markup.
_MARKUP = (
    re.compile(r"(?<![\w*])\*{1,3}(?=[^\s*])([^*\n]{1,500})(?<=\S)\*{1,3}(?![\w*])"),
    re.compile(r"(?<!\w)__(\S[^_\n]{0,500} [^_\n]{1,500})__(?!\w)"),
    re.compile(r"!?\[([^\[\]\n]{1,200})\]\([^\s()]{1,2000}\)"),
    re.compile(r"^ {0,3}#{1,6} +(.*)", re.MULTILINE),
)
# A bold word alone may be the answer, so it is a heading only with a colon.
_HEADING = re.compile(r"^ {0,3}(?:#{1,6} +(.*)|\*\*([^*\n]+)(?::\*\*|\*\*:)[ \r]*$)", re.MULTILINE)
_SOURCES = re.compile(r"[\W_]*(?:sources?|references?|citations?)[*_ ]*(?::|\s*$)", re.IGNORECASE)
_FOOTNOTE = re.compile(r"\s*\[\^?\d+\](?::| +https?://)")
_POINTER = re.compile(
    rf"https?://|\]\(|\w\.(?:pdf|md|html?|docx?|txt)\b|\b(?:page|passage|p\.) ?\d"
    rf"|^[\s*\d.)-]{{0,8}}(?:{MARKER.pattern})",
    re.IGNORECASE,
)
_WORDS_IN_A_SOURCE = 25
_LONGEST_LOOP, _TURNS_OF_A_LOOP = 40, 4


class Claims(NamedTuple):
    """One answer as a back end reads it. `sentences` are the places in `text` to judge."""

    question: str
    passages: tuple[str, ...]
    text: str
    sentences: tuple[Offsets, ...]

    @property
    def texts(self) -> list[str]:
        return [self.text[start:end] for start, end in self.sentences]


class Verdict(NamedTuple):
    """On one claim. `spans` are its unsupported places in `Claims.text`, each with its support."""

    support: float
    passage: int | None
    spans: tuple[tuple[int, int, float], ...] = ()


class Backend(ABC):
    fingerprint = ""  # of its weights. A judge has none, and a cache of its own.

    @abstractmethod
    def verdicts(self, answers: Sequence[Claims], device: str | None) -> list[list[Verdict] | str]:
        """For each answer a verdict on each sentence, or else why it cannot be checked."""


@dataclass(frozen=True)
class Answer:
    """`origins` has, for each character of `claims.text`, its place in the user's own text.

    `sentences` are all of that text's, and `citations` the passages' numbers that each claim names.
    """

    claims: Claims
    origins: Sequence[int]
    sentences: list[Offsets]
    citations: list[list[int]]

    @classmethod
    def of(
        cls, answer: str, passages: Sequence[str], question: str = "", refusals: Sequence[str] = ()
    ) -> "Answer":
        markers = list(_markers(answer, passages))
        is_read = bytearray([True]) * len(answer)
        for start, end in (*(one.span() for one in markers), *_markup(answer), *_sources(answer)):
            is_read[start:end] = bytes(end - start)
        origins = [place for place, read in enumerate(is_read) if read]
        text = "".join(answer[place] for place in origins)

        labels = set(_labels(answer))
        sentences = sentence_spans(text, _WORDS_PER_CLAIM)
        claimed = [
            (start, end)
            for start, end in sentences
            if origins[start] not in labels and _is_claim(text[start:end], question, refusals)
        ]
        claims = Claims(question, tuple(passages), text, tuple(claimed))
        # A marker belongs to the sentence in which it stands, or which it follows on its line.
        ends = dict(zip(sentences, [*(origins[at] for at, _ in sentences[1:]), None], strict=False))
        own = (
            answer[origins[start] : ends[start, end]].partition("\n\n")[0] for start, end in claimed
        )
        known = {one[0] for one in markers}
        citations = [_numbers(one, known) for one in own]
        return cls(claims, origins, sentences, citations)

    def place(self, start: int, end: int) -> Offsets:
        """From a place in `claims.text` to the same in the user's own text."""
        return self.origins[start], self.origins[end - 1] + 1


def loop_in(text: str, passages: Sequence[str]) -> Offsets | None:
    """Where half of an answer or more says the same words over and over, and no passage does."""
    found = list(re.finditer(r"\w+", text))
    words = [one[0].lower() for one in found]
    for period in range(1, min(_LONGEST_LOOP, len(words) // _TURNS_OF_A_LOOP) + 1):
        first = 0
        for last in range(period, len(words) + 1):
            if last < len(words) and words[last] == words[last - period]:
                continue
            if last - first >= max(_TURNS_OF_A_LOOP * period, len(words) / 2):
                said = " ".join(words[first:last])
                if not any(said in " ".join(plain_words(one)) for one in passages):
                    return found[first].start(), found[last - 1].end()
            first = last - period + 1
    return None


def _is_claim(sentence: str, question: str, refusals: Sequence[str]) -> bool:
    """A refusal that brings a new number, or a question a new name too, claims all the same."""
    new = names_and_numbers(sentence) - set(content_words(question))
    if is_refusal(sentence, refusals):
        return any(word[0].isdigit() for word in new)
    if sentence.endswith("?"):
        return bool(new)
    return is_yes_or_no(sentence) or not is_chatter(sentence)


def _markers(answer: str, passages: Sequence[str]) -> Iterator[re.Match[str]]:
    """The citation markers. The `[7]` of `items[7]` is code, unless all else speaks against it."""
    code = {place for found in _CODE.finditer(answer) for place in range(*found.span())}
    for found in MARKER.finditer(answer):
        before = answer[max(0, found.start() - 30) : found.start()]
        name = found[0][0] == "[" and found[0][1:-1].isdigit() and re.search(r"\w+$", before)
        is_index = name and (
            not 1 <= int(found[0][1:-1]) <= len(passages)
            or any(f"{name[0]}[" in one for one in passages)
        )
        if not (is_index or found.end() - 1 in code):
            yield found


def _numbers(sentence: str, markers: set[str]) -> list[int]:
    found = (one[0] for one in MARKER.finditer(sentence) if one[0] in markers)
    return list(dict.fromkeys(number for one in found for number in numbers_in_marker(one)))


def _markup(answer: str) -> Iterator[Offsets]:
    yield from (found.span() for found in _FENCE.finditer(answer))
    prose = _CODE.sub(lambda found: "x" * len(found[0]), answer)
    for found in (one for pattern in _MARKUP for one in pattern.finditer(prose)):
        yield from ((found.start(), found.start(1)), (found.end(1), found.end()))


def _sources(answer: str) -> Iterator[Offsets]:
    """The lines of a list of sources. Each must point somewhere, as "Sources: beans" does not."""
    is_within = False
    for line in (one for one in re.finditer(r".+", answer) if one[0].strip()):
        title = _SOURCES.match(line[0])
        entry = line[0][title.end() :] if title else line[0]
        points = _POINTER.search(entry) and len(entry.split()) <= _WORDS_IN_A_SOURCE
        if title:
            is_within = bool(points) or not plain_words(entry)
        else:
            is_within = bool(points and (is_within or _FOOTNOTE.match(entry)))
        if is_within:
            yield line.span()


def _labels(answer: str) -> Iterator[int]:
    """The places within headings of one word, which can only label what follows."""
    for found in _HEADING.finditer(answer):
        words = plain_words(found[1] or found[2] or "")
        if (
            len(words) == 1
            and words[0].isalpha()
            and plain_words(answer[found.end() : found.end() + 200])
        ):
            yield from range(*found.span())
