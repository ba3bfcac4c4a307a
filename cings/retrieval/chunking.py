"""Cuts a document's sections into passages that keep within a limit of tokens."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import regex
from sentencex import get_sentence_boundaries

from cings.errors import require_at_least
from cings.retrieval.sections import Converted, Section, Table

DEFAULT_CHUNK_TOKENS = 200

_LEAST_TOKENS = 16
# A token is at most seven Latin letters, two of another alphabet, or any one other character.
_TOKEN = regex.compile(r"[A-Z]?[a-z]{1,7}|[\p{Cyrillic}\p{Greek}\p{Latin}]{1,2}|\S|\n")
_BLANK_LINES = re.compile(r"\n\s*\n")


@dataclass(frozen=True)
class Chunking:
    """A passage has at most `tokens`, with its title. Without a `tokenizer` they are estimated."""

    tokens: int = DEFAULT_CHUNK_TOKENS
    tokenizer: str | None = None

    def __post_init__(self) -> None:
        require_at_least(_LEAST_TOKENS, "--chunk_tokens", self.tokens)

    def passages(self, document: Converted, name: str) -> Iterator[tuple[str, str]]:
        """Each with its title: the document's, or else `name`, and then its path of headings."""
        sections = [*document.sections, Section((), [])]
        titles = [self._title([document.title or name, *one.headings]) for one in sections]
        pairs = pairwise(zip(sections, titles, strict=True))
        for ((headings, blocks), title), (following, next_title) in pairs:
            # A heading that no passage's title will show becomes text.
            is_parent = following.headings[: len(headings)] == headings
            shown = title if blocks else next_title if is_parent else ""
            own = [heading for heading in headings[-1:] if heading not in shown]
            room = self.tokens - self.count(title) - 1  # The space between them may be a token.
            pieces = (piece for block in (*own, *blocks) for piece in self._pieces(block, room))
            yield from (
                (title, text) for text in self._packed((f"{one}\n\n" for one in pieces), room)
            )

    @cached_property
    def count(self) -> Callable[[str], int]:
        if not self.tokenizer:
            return lambda text: len(_TOKEN.findall(text))
        from transformers import AutoTokenizer  # The estimate needs no seconds of imports.

        from cings.models.repository import Repository

        source = Repository(self.tokenizer)
        with source.loading("tokenizer"):
            tokenizer = AutoTokenizer.from_pretrained(source.location, trust_remote_code=False)
        return lambda text: len(tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def cut(self, text: str, tokens: int) -> list[str]:
        """At paragraphs where they fit, or else at lines, sentences and words."""
        if self.count(text := text.strip()) <= tokens:
            return [text] if text else []
        for split in (_paragraphs, _lines, _sentences):
            if len(parts := split(text)) > 1:
                return list(self._packed(parts, tokens))
        import semchunk

        pieces = semchunk.chunk(text, tokens, self.count, memoize=False)
        return [piece.strip() for piece in pieces if isinstance(piece, str) and piece.strip()]

    def _packed(self, parts: Iterable[str], tokens: int) -> Iterator[str]:
        """Joins neighbours as far as they fit. Each part ends in its own blanks."""
        held = ""
        for part in parts:
            if held and self.count((held + part).strip()) > tokens:
                yield from self.cut(held, tokens)
                held = ""
            held += part
        yield from self.cut(held, tokens)

    def _title(self, path: Sequence[str]) -> str:
        """It takes half of a passage at most. If need be, the outer headings go first."""
        path, room = list(dict.fromkeys(path)), self.tokens // 2
        wholes = (": ".join(path[first:]) for first in range(len(path)))
        fitting = (whole for whole in wholes if self.count(whole) <= room)
        return next(fitting, None) or next(iter(self.cut(path[-1], room)), "")

    def _pieces(self, block: str | Table, room: int) -> Iterator[str]:
        """Each piece of a table has its header. A row too long for that names its columns."""
        if isinstance(block, str):
            yield from self.cut(_BLANK_LINES.sub("\n\n", block.replace("\xa0", " ")), room)
            return
        head = held = "\n".join(map(_line, block.header))
        is_shown = False
        for row in block.rows:
            line = _line(row)
            if held != head and self.count(f"{held}\n{line}") > room:
                yield held.strip()
                held, is_shown = head, True
            if self.count(f"{held}\n{line}") <= room:
                held = f"{held}\n{line}"
            else:
                yield from self._labelled(row, block.header, room)
        if held != head or not is_shown:
            yield from self.cut(held, room)

    def _labelled(
        self, row: Sequence[str], header: Sequence[Sequence[str]], room: int
    ) -> list[str]:
        names = [
            " ".join(dict.fromkeys(one[n] for one in header if len(one) == len(row))).strip()
            for n in range(len(row))
        ]
        cells = [
            f"{name}: {cell}" if name else cell
            for name, cell in zip(names, row, strict=True)
            if cell
        ]
        if len(cells) < 2 or self.count(key := f"{cells[0]}\n") > room // 2:
            return self.cut("\n".join(cells), room)
        return [key + one for one in self.cut("\n".join(cells[1:]), room - self.count(key) - 1)]


def _line(row: Sequence[str]) -> str:
    return " | ".join(f"`{cell}`" if "|" in cell else cell for cell in row)


def _paragraphs(text: str) -> list[str]:
    return re.split(r"(?<=\n\n)(?!\n)", text)


def _lines(text: str) -> list[str]:
    return text.splitlines(keepends=True)


def _sentences(text: str) -> list[str]:
    starts = sorted({0, *(one["start_index"] for one in get_sentence_boundaries("en", text))})
    return [text[start:end] for start, end in pairwise([*starts, len(text)]) if start < end]
