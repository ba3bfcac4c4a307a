"""A document as sections, each under its path of headings, and how Docling's model gives them."""

from collections.abc import Iterable, Iterator
from itertools import groupby, takewhile
from typing import Any, NamedTuple

_RESTARTING = ("chapter", "slide", "sheet")  # No heading reaches from one of these into the next.
_MARGINS = ("page_header", "page_footer")


class Table(NamedTuple):
    """A merged cell's text stands in each place that it covers."""

    header: list[list[str]]
    rows: list[list[str]]


class Section(NamedTuple):
    headings: tuple[str, ...]
    blocks: list[str | Table]

    @property
    def characters(self) -> int:
        return len(_flat([*self.headings[-1:], *self.blocks]))


class Converted(NamedTuple):
    """`title` is empty if the document states none."""

    title: str
    sections: list[Section]


class Heading(NamedTuple):
    """One without a text only ends the sections of its level."""

    level: int
    text: str


Part = Heading | Table | str


def sections_of(parts: Iterable[Part]) -> list[Section]:
    path: list[Heading] = []
    sections = [Section((), [])]
    for part in parts:
        if isinstance(part, Heading):
            path = [*(one for one in path if one.level < part.level), part]
            sections.append(Section(tuple(one.text for one in path if one.text), []))
        elif isinstance(part, Table) or part.strip():
            sections[-1].blocks.append(part)
    return [one for one in sections if one.headings or one.blocks]


def with_lines_joined(parts: Iterable[Part]) -> Iterator[Part]:
    for is_text, run in groupby(parts, lambda part: isinstance(part, str)):
        if is_text:
            yield "\n".join(map(str, run))
        else:
            yield from run


class DoclingParts:
    """What a reader sees of a DoclingDocument, in order: neither speakers' notes nor comments."""

    def __init__(self, document: Any) -> None:
        self._document = document

    def __iter__(self) -> Iterator[Part]:
        yield from self._below(self._document.body)
        margins = (one for one in self._document.texts if one.content_layer == "furniture")
        yield Heading(-1, "")
        yield from dict.fromkeys(one.text for one in margins if one.label not in _MARGINS)

    def _children(self, node: Any) -> list[Any]:
        children = (one.resolve(self._document) for one in node.children)
        return [one for one in children if one.content_layer == "body"]

    def _below(self, node: Any) -> Iterator[Part]:
        return (part for child in self._children(node) for part in self._parts(child))

    def _parts(self, node: Any) -> Iterator[Part]:
        match node.label:
            case "table" | "document_index":
                captions = (one for one in self._children(node) if one.label == "caption")
                yield from (one.text for one in captions)
                yield self._table(node.data.grid)
                return
            case "list" | "ordered_list":
                yield from self._list(node)
                return
            case "inline":
                yield "".join(map(self._text, self._children(node))).strip()
                return
            case "title" | "section_header":
                yield Heading(getattr(node, "level", 0), " ".join(node.text.split()))
            case label if label in _RESTARTING:
                yield Heading(-1, node.name if label == "sheet" else "")
            case _:
                yield getattr(node, "text", "")
        yield from self._below(node)

    def _text(self, node: Any) -> str:
        return getattr(node, "text", "") + _flat(self._below(node))

    def _list(self, node: Any) -> Iterator[Part]:
        """Its items take a line each, and an inner list's are indented."""
        parts: list[Part] = []
        for item in self._children(node):
            own = [one for one in self._parts(item) if one]
            if item.label == "list_item" and own and isinstance(own[0], str):
                parts.append(f"{item.marker if item.enumerated else '-'} {own.pop(0)}".lstrip())
            parts += (_indented(one) if isinstance(one, str) else one for one in own)
        return with_lines_joined(parts)

    def _table(self, grid: list[list[Any]]) -> Table:
        """Rows that span the table stand above its header. Without one, the first row serves."""
        rows = [row for row in grid if any(cell.text.strip() for cell in row)]
        spanning = len(list(takewhile(_spans, rows))) if rows and len(rows[0]) > 1 else 0
        marked = takewhile(lambda row: any(cell.column_header for cell in row), rows[spanning:])
        size = spanning + max(1, len(list(marked)))
        texts = [list(map(self._cell, row[:1] if _spans(row) else row)) for row in rows]
        return Table(texts[:size], texts[size:]) if size < len(rows) else Table([], texts)

    def _cell(self, cell: Any) -> str:
        is_rich = hasattr(cell, "ref")
        text = _flat(self._parts(cell.ref.resolve(self._document))) if is_rich else cell.text
        return " ".join(text.split())


def _spans(row: list[Any]) -> bool:
    """Whether only its first cell has a text, as a table's title does."""
    return len(row) > 1 and not any(one.text.strip() for one in row if one.start_col_offset_idx)


def _indented(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.splitlines())


def _flat(parts: Iterable[Part]) -> str:
    def text(part: Part) -> str:
        if isinstance(part, Table):
            return "; ".join(", ".join(row) for row in (*part.header, *part.rows))
        return part.text if isinstance(part, Heading) else part

    return " ".join(filter(None, map(text, parts)))
