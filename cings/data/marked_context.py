"""Finds the passages that a RAG system wrote into a message, and moves them into the context."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from cings.data.examples import Example, Passage, ReplyPart, Turn
from cings.errors import CingsError

_TAG_NAME = re.compile(r"<?\s*([^\W\d][\w.:-]*)\s*>?")
_ATTRIBUTE = re.compile(r"""(?<![\w-])([\w-]++)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+))""")

_Found = tuple[int, int, Passage]  # where it starts and ends, markup included


@dataclass(frozen=True)
class MarkedContext:
    """`tags` are the names of elements that each hold a passage. Inner ones go after outer."""

    tags: tuple[str, ...] = ()
    pattern: str | None = None

    @classmethod
    def of(cls, tags: str | Sequence[str] | None, pattern: str | None) -> "MarkedContext":
        names = []
        for tag in tags.split(",") if isinstance(tags, str) else tags or ():
            if not (name := _TAG_NAME.fullmatch(tag.strip())):
                raise CingsError(
                    f"--data.context_tags takes names such as document, not {tag!r}. "
                    "Other markers need --data.context_pattern."
                )
            names.append(name[1])
        try:
            if pattern is not None and re.fullmatch(pattern, ""):
                raise re.error("it matches empty text")
        except (re.error, OverflowError, RecursionError) as error:
            raise CingsError(f"--data.context_pattern cannot be used: {error}.") from error
        return cls(tuple(names), pattern)

    def applied(self, example: Example, notes: list[str]) -> Example:
        """The system message's passages were fetched for the last question, and go to its turn."""
        if not (self.tags or self.pattern):
            return example
        system, passages = self._split(example.system, notes)
        *history, last = (self._turn(turn, notes) for turn in example.turns)
        if passages and not all(turn.passages for turn in history):
            notes.append("the system message's passages go to the last turn, not to earlier ones")
        last = replace(last, reply=(*passages, *last.reply))
        return replace(example, system=system, turns=(*history, last))

    def _turn(self, turn: Turn, notes: list[str]) -> Turn:
        instruction, passages = self._split(turn.instruction, notes)
        reply: list[ReplyPart] = [*passages]
        for part in turn.reply:
            reply += self._within(part, notes) if isinstance(part, Passage) else [part]
        return replace(turn, instruction=instruction, reply=tuple(reply))

    def _split(self, text: str, notes: list[str]) -> tuple[str, list[Passage]]:
        """The text without its passages, and those."""
        found = sorted(self._find(text, notes), key=lambda one: (one[0], -one[1]))
        pieces, passages, position = [], [], 0
        for start, end, passage in found:
            if start >= position:  # One within another is left to `_within`.
                pieces.append(text[position:start])
                passages += self._within(passage, notes) if passage.text.strip() else []
                position = end
        if not found:
            return text, []
        return _closed_up([*pieces, text[position:]]), passages

    def _within(self, passage: Passage, notes: list[str]) -> list[Passage]:
        found = [one for one in self._find(passage.text, notes) if one[2].text != passage.text]
        inner = sorted((one for one in found if one[2].text.strip()), key=lambda one: one[0])
        if not inner:
            return [passage]
        ends, starts = [0, *(one[1] for one in inner)], [*(one[0] for one in inner), None]
        between = (passage.text[end:start] for end, start in zip(ends, starts, strict=True))
        if passage.title or passage.id or any(map(str.strip, between)):
            notes.append(
                "text around the marked passages of a tool's result or element is left out"
            )
        return [one[2] for one in inner]

    def _find(self, text: str, notes: list[str]) -> Iterator[_Found]:
        for tag in self._tag_patterns:
            yield from _elements(tag, text, notes)
        for match in re.finditer(self.pattern, text, re.DOTALL) if self.pattern else ():
            named = {name: (value or "").strip() for name, value in match.groupdict().items()}
            body = named.get("text", match[bool(match.re.groups and not named)] or "").strip()
            yield *match.span(), Passage(body, named.get("title", ""), named.get("id", ""))

    @cached_property
    def _tag_patterns(self) -> list[re.Pattern[str]]:
        names = map(re.escape, self.tags)
        return [re.compile(rf"<(/?){name}(\s[^<>]*)?>", re.IGNORECASE) for name in names]


def _elements(tag: re.Pattern[str], text: str, notes: list[str]) -> Iterator[_Found]:
    """A closing tag ends the latest opening one, since a prompt may mention its tags before."""
    opening = None
    for match in tag.finditer(text):
        if not match[1]:
            opening = match
            continue
        if opening and opening.end() < match.start():
            pairs = _ATTRIBUTE.findall(opening[2] or "")
            named = {name.lower(): "".join(values) for name, *values in pairs}
            body = text[opening.end() : match.start()].strip()
            passage = Passage(body, named.pop("title", ""), named.pop("id", ""))
            if named:
                notes.append("a tag's attributes, other than title and id, are left out")
            yield opening.start(), match.end(), passage
        opening = None


def _closed_up(pieces: Sequence[str]) -> str:
    """What was around the passages, with one gap for each that was there."""
    text, gap = [], ""
    for piece in pieces:
        if bare := piece.strip():
            gap += piece[: piece.index(bare)]
            text += ["\n" * min(2, gap.count("\n")) or " ", bare]
            gap = piece[piece.index(bare) + len(bare) :]
        else:
            gap += piece
    return "".join(text[1:])
