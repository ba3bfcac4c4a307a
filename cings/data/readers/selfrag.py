"""Self-RAG's training rows, whose output mixes passages, text and reflection tokens."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from cings.data import reflection
from cings.data.examples import Dropped, Example, Passage, Reflection, ReplyPart, Turn
from cings.data.readers.native import instruction_of
from cings.data.readers.reader import Reader
from cings.data.records.record import Record

SelfRagFilter = Literal[
    "relevant",
    "all_relevant",
    "no_contradiction",
    "single",
    "single_no_contradiction",
    "supported",
    "none",
]

# Real text has brackets too, so only these exact tokens are markup.
_REFLECTIONS = "|".join(re.escape(token) for token in reflection.TOKENS if token.startswith("["))
_MARKUP = re.compile(f"({_REFLECTIONS}|</?paragraph>)")


@dataclass
class _Retrieved:
    passage: Passage
    relevant: bool = False
    fully_supported: bool = False
    contradictory: bool = False


_Segment = _Retrieved | Reflection | str


@dataclass(frozen=True)
class SelfRagReader(Reader):
    selfrag_filter: SelfRagFilter = "relevant"
    keeps_reflections: bool = False

    columns = ("id", "instruction", "input", "output")

    @classmethod
    def recognises(cls, record: Record) -> bool:
        return re.search(_REFLECTIONS, str(record.fields.get("output"))) is not None

    @property
    def remark(self) -> str:
        if self.selfrag_filter == "none":
            return ""
        return (
            f"That is by --data.selfrag_filter {self.selfrag_filter}. "
            "The paper keeps about 29,000 of Self-RAG's 145,619 rows."
        )

    def read(self, record: Record) -> Iterator[Example | Dropped]:
        record.require("instruction")
        segments = _parse(record)
        retrieved = [segment for segment in segments if isinstance(segment, _Retrieved)]
        if reason := _reason_to_drop(retrieved, self.selfrag_filter):
            yield Dropped(record.origin, reason)
            return
        reply = list(_whole(segments) if self.keeps_reflections else _grounded_text(segments))
        while reply and isinstance(reply[-1], Passage):
            reply.pop()
        turn = Turn(instruction_of(record), tuple(reply))
        if any(one.passage not in turn.passages for one in retrieved):
            record.notes.append(
                "a passage that is irrelevant, or has no text after it, is left out"
            )
        yield Example(record.id, (turn,), answers=(turn.response,), origin=record.origin)


def _whole(segments: list[_Segment]) -> Iterator[ReplyPart]:
    """The layout writes the [Retrieval] before a passage, as it must at inference too."""
    for segment, following in zip_longest(segments, segments[1:]):
        if isinstance(segment, _Retrieved):
            yield segment.passage
        elif not (segment == Reflection(reflection.RETRIEVE) and isinstance(following, _Retrieved)):
            yield segment


def _grounded_text(segments: list[_Segment]) -> Iterator[ReplyPart]:
    for segment in segments:
        if isinstance(segment, _Retrieved) and segment.relevant:
            yield segment.passage
        elif isinstance(segment, str) and segment.strip():
            yield segment


def _reason_to_drop(retrieved: list[_Retrieved], rule: SelfRagFilter) -> str | None:
    if rule == "none":
        return None
    if not any(item.relevant for item in retrieved):
        return "no passage is marked [Relevant]"
    if rule in ("single", "single_no_contradiction") and len(retrieved) > 1:
        return "it has several passages"
    if rule.endswith("no_contradiction") and any(item.contradictory for item in retrieved):
        return f"a passage is marked {reflection.CONTRADICTORY}"
    if rule in ("all_relevant", "supported") and not all(item.relevant for item in retrieved):
        return "a passage is marked [Irrelevant]"
    if rule == "supported" and not all(item.fully_supported for item in retrieved):
        return "a passage is not marked [Fully supported]"
    return None


def _parse(record: Record) -> list[_Segment]:
    segments: list[_Segment] = []
    latest = _Retrieved(Passage(""))
    pieces = iter(_MARKUP.split(record.text("output")))
    for piece in pieces:
        if piece == reflection.OPEN_PASSAGE:
            content = next(pieces)
            if next(pieces, None) != reflection.CLOSE_PASSAGE:
                raise record.error("a <paragraph> in 'output' is not closed")
            title, _, text = content.partition("\n")
            latest = _Retrieved(Passage(text, title) if text.strip() else Passage(title))
            segments += [latest] if content.strip() else []
        elif piece == reflection.CLOSE_PASSAGE:
            raise record.error("a </paragraph> in 'output' closes nothing")
        elif piece in reflection.TOKENS:
            latest.relevant |= piece == reflection.RELEVANT
            latest.fully_supported |= piece == reflection.FULLY_SUPPORTED
            latest.contradictory |= piece == reflection.CONTRADICTORY
            segments.append(Reflection(piece))
        elif piece:
            segments.append(piece)
    return segments
