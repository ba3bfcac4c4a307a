"""Self-RAG's training rows, whose output mixes passages, text and reflection tokens."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from cings.examples import Dropped, Example, Passage, Turn
from cings.records.record import Record
from datamodules.sources.native import instruction_of
from datamodules.sources.reader import Reader, SelfRagFilter

# Real text has brackets too, so only these exact tokens are markup.
_REFLECTIONS = (
    r"\[(?:No Retrieval|Retrieval|Continue to Use Evidence|Relevant|Irrelevant|Utility:[1-5]"
    r"|Fully supported|Partially supported|No support / Contradictory)\]"
)
_MARKUP = re.compile(f"({_REFLECTIONS}|</?paragraph>)")


@dataclass
class _Retrieved:
    passage: Passage
    relevant: bool = False
    fully_supported: bool = False


class SelfRagReader(Reader):
    columns = ("id", "instruction", "input", "output")

    @classmethod
    def recognises(cls, record: Record) -> bool:
        return re.search(_REFLECTIONS, str(record.fields.get("output"))) is not None

    def read(self, record: Record) -> Iterator[Example | Dropped]:
        record.require("instruction")
        segments = _parse(record)
        retrieved = [segment for segment in segments if isinstance(segment, _Retrieved)]
        if reason := _reason_to_drop(retrieved, self.selfrag_filter):
            yield Dropped(record.origin, reason)
            return
        reply = [
            segment if isinstance(segment, str) else segment.passage
            for segment in segments
            if isinstance(segment, str) or segment.relevant
        ]
        while reply and isinstance(reply[-1], Passage):
            reply.pop()
        turn = Turn(instruction_of(record), tuple(reply))
        yield Example(record.id, (turn,), answers=(turn.response,), origin=record.origin)


def _reason_to_drop(retrieved: list[_Retrieved], rule: SelfRagFilter) -> str | None:
    if rule == "none":
        return None
    if not any(item.relevant for item in retrieved):
        return "no passage is marked [Relevant]"
    if rule != "relevant" and not all(item.relevant for item in retrieved):
        return "a passage is marked [Irrelevant]"
    if rule == "supported" and not all(item.fully_supported for item in retrieved):
        return "a passage is not marked [Fully supported]"
    return None


def _parse(record: Record) -> list[_Retrieved | str]:
    segments: list[_Retrieved | str] = []
    latest = _Retrieved(Passage(""))
    pieces = iter(_MARKUP.split(record.text("output")))
    for piece in pieces:
        if piece == "<paragraph>":
            content = next(pieces)
            if next(pieces, None) != "</paragraph>":
                raise record.error("a <paragraph> in 'output' is not closed")
            title, _, text = content.partition("\n")
            latest = _Retrieved(Passage(text, title) if text.strip() else Passage(title))
            segments += [latest] if content.strip() else []
        elif piece == "</paragraph>":
            raise record.error("a </paragraph> in 'output' closes nothing")
        elif piece == "[Relevant]":
            latest.relevant = True
        elif piece == "[Fully supported]":
            latest.fully_supported = True
        elif piece.strip() and not _MARKUP.fullmatch(piece):
            segments.append(piece)
    return segments
