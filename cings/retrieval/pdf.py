"""A PDF's text, read with no model."""

import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pypdfium2

from cings.retrieval.markup import raised
from cings.retrieval.sections import Heading

_BROKEN_WORD = re.compile("[\x02\ufffe]")  # PDFium's marks for a hyphen at which a line broke
_NUMBER = re.compile("[-+\N{MINUS SIGN}]?\\d")
_SMALLER, _HIGHER = 0.85, 0.2  # than the height of the character before


def read_pdf(path: Path) -> tuple[list[Heading | str], list[int]]:
    """Its lines, and the pages that have none. A line is a heading if a bookmark has its words."""
    with closing(pypdfium2.PdfDocument(path)) as pdf:
        levels = {" ".join(mark.get_title().split()): mark.level for mark in pdf.get_toc()}
        pages = list(_pages(pdf))
    lines = (" ".join(line.split()) for page in pages for line in page.splitlines())
    parts = [Heading(levels[line], line) if line and line in levels else line for line in lines]
    return parts, [number for number, text in enumerate(pages, start=1) if not text.strip()]


def _pages(pdf: Any) -> Iterator[str]:
    for page in pdf:
        with closing(page):
            yield _BROKEN_WORD.sub("", _with_raised_numbers(page.get_textpage()))


def _with_raised_numbers(page: Any) -> str:
    """A raised digit is an ordinary one that is smaller and higher, so 10⁶ would read as 106."""
    text = page.get_text_range()
    if len(text) != page.count_chars():  # Its characters are then not numbered as its boxes are.
        text = "".join(
            chr(pypdfium2.raw.FPDFText_GetUnicode(page, n)) for n in range(page.count_chars())
        )
    characters, lifted = list(text), set[int]()
    for found in _NUMBER.finditer(text):
        before = range(found.start() - 1, max(-1, found.start() - 20), -1)
        base = next((n for n in before if n not in lifted and not text[n].isspace()), None)
        if base is not None and _is_raised(page, found.end() - 1, base):
            lifted.update(range(*found.span()))
            characters[base + 1 : found.end()] = (
                "" if one.isspace() else raised(one) for one in text[base + 1 : found.end()]
            )
    return "".join(characters).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _is_raised(page: Any, index: int, base: int) -> bool:
    left, bottom, _, top = page.get_charbox(index, loose=True)
    _, low, right, high = page.get_charbox(base, loose=True)
    height = high - low
    is_beside = -height < left - right < 4 * height and bottom < high
    return is_beside and top - bottom < _SMALLER * height and bottom - low > _HIGHER * height
