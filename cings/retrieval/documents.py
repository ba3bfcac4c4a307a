"""Markdown and text files as passages."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from cings.data.records.files import ENDINGS, ending_of, opened
from cings.errors import abridged
from cings.retrieval.index import Document

logger = logging.getLogger("cings")

_ENDINGS = (".md", ".markdown", ".txt")
_MAX_CHARACTERS = 1000  # An encoder takes 512 tokens at most, and this leaves room in most scripts.
_HEADING = re.compile(r"#{1,6}[ \t]+(.*)")
_PIECE = re.compile(rf".{{1,{_MAX_CHARACTERS}}}(?:\s|\Z)|.{{{_MAX_CHARACTERS}}}", re.DOTALL)


def document_files(location: str) -> list[Path]:
    """Nothing, unless this is such a file or a folder mostly of them, as no dataset is."""
    root = Path(location).expanduser()
    files = [one for one in _files(root) if ending_of(one) in _ENDINGS]
    tables = [one for one in _files(root) if ending_of(one) in {*ENDINGS, ".arrow"} - {*_ENDINGS}]
    prose = [one for one in files if one.name.lower() != "readme.md"]
    return files if len(prose) > len(tables) or not tables else []


def read_documents(location: str, encoding: str) -> Iterator[Document]:
    root, files = Path(location).expanduser(), document_files(location)
    if others := [str(one) for one in sorted(set(_files(root)) - set(files))]:
        logger.warning("%d files are not Markdown or text: %s", len(others), abridged(others))
    for path in files:
        name = path.relative_to(root).as_posix() if root.is_dir() else path.name
        with opened(path, encoding) as file:
            chunks = _chunks(file, path.stem, has_headings=ending_of(path) != ".txt")
            for number, (title, text) in enumerate(chunks, start=1):
                yield Document(f"{name}#{number}", title, text)


def _files(root: Path) -> list[Path]:
    if not root.is_dir():
        return [root] if root.is_file() else []
    found = (one for one in root.rglob("*") if one.is_file())
    return sorted(one for one in found if "/." not in f"/{one.relative_to(root).as_posix()}")


def _chunks(lines: Iterator[str], title: str, has_headings: bool) -> Iterator[tuple[str, str]]:
    """Whole paragraphs under one heading, as many as fit."""
    text = ""
    for heading, paragraph in _paragraphs(lines, has_headings):
        if text and (heading or len(text) + len(paragraph) > _MAX_CHARACTERS):
            yield title, text
            text = ""
        title = heading or title
        *full, rest = [piece.strip() for piece in _PIECE.findall(paragraph)] or [""]
        yield from ((title, piece) for piece in full if piece)
        text = f"{text}\n\n{rest}".strip()
    if text:
        yield title, text


def _paragraphs(lines: Iterator[str], has_headings: bool) -> Iterator[tuple[str, str]]:
    """Each is a heading, or else a paragraph."""
    paragraph: list[str] = []
    is_code = False
    for line in lines:
        is_code ^= line.lstrip().startswith("```")
        heading = _HEADING.match(line) if has_headings and not is_code else None
        if line.strip() and not heading:
            paragraph.append(line)
            continue
        yield "", "".join(paragraph).strip()
        paragraph = []
        if heading:
            yield heading[1].strip(), ""
    yield "", "".join(paragraph).strip()
