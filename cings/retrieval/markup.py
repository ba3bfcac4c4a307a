"""Rewrites a source so that its plain text means what its formatting shows.

Docling keeps no raised text in headings or slides, no struck text in cells, and no formula of a web
page. It also shows a sheet's hidden rows. So those are settled before it reads.
"""

import re
from collections.abc import Callable
from html import escape
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from markdown_it import MarkdownIt

from cings.retrieval.style_sheets import hidden_by_style

_PLAIN = "0123456789+-\N{MINUS SIGN}=()"
_RAISED = str.maketrans(_PLAIN, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾")
_LOWERED = str.maketrans(_PLAIN, "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎")
_CLEAR_AS_IT_IS = re.compile(r"st|nd|rd|th|\[.*\]|\W*")
_NOT_CONTENT = "head, title, script, style, nav, template, svg, img, annotation, annotation-xml"
# Docling would leave some of what these hold out.
_MERE_BLOCKS = ("header", "footer", "dl", "dt", "dd")
_INLINE_ELEMENT = re.compile(
    r"</?(?:a|abbr|b|br|cite|code|del|div|em|font|i|img|ins|kbd|li|mark|ol|p|q|s|samp|script|small"
    r"|span|strike|strong|style|su[bp]|tt|u|ul|var)(?=\s*/?>|\s+[\w-]+(?:=|(?<=hidden)))|<!",
    re.IGNORECASE,
)
_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_DRAWING = "{http://schemas.openxmlformats.org/drawingml/2006/main}"
_WITH_RUNS = re.compile(r"(?:word|ppt/slides)/[^/]+\.xml")


def raised(text: str) -> str:
    return _shifted(text, _RAISED, "^")


def _lowered(text: str) -> str:
    return _shifted(text, _LOWERED, "_")


def _struck(text: str) -> str:
    return text.replace(bare, f"~~{bare}~~") if (bare := text.strip()) else text


def _shifted(text: str, signs: dict[int, int], mark: str) -> str:
    if _CLEAR_AS_IT_IS.fullmatch(bare := text.strip()) and bare not in ("+", "-"):
        return text
    if set(bare) <= set(_PLAIN):
        return text.translate(signs)
    return text.replace(bare, f"{mark}{bare}" if len(bare) == 1 else f"{mark}({bare})")


_OF_AN_ELEMENT: dict[str, Callable[..., str]] = {"sup": raised, "sub": _lowered}
_OF_AN_ELEMENT |= dict.fromkeys(("del", "s", "strike"), _struck)
_OF_A_FORMULA: dict[str, Callable[..., str]] = {
    "msup": lambda base, up, *_: base + raised(up),
    "msub": lambda base, down, *_: base + _lowered(down),
    "msubsup": lambda base, down, up, *_: base + _lowered(down) + raised(up),
    "mfrac": lambda above, below, *_: f"({above})/({below})",
    "msqrt": lambda *parts: f"√({''.join(parts)})",
    "math": lambda *parts: "".join(parts),
}


def plain_page(markup: str) -> tuple[str, str]:
    """A web page's title, and its content without navigation, scripts, images and hidden text."""
    from bs4 import BeautifulSoup

    page = BeautifulSoup(markup, "lxml")
    title = " ".join(page.title.get_text().split()) if page.title else ""
    hidden = (*page.find_all(hidden=True), *hidden_by_style(page))
    for element in (*page.select(_NOT_CONTENT), *hidden):
        element.extract()
    for element in reversed(page.find_all()):  # Inner ones come first.
        element.attrs.pop("aria-hidden", None)  # That hides it only from a screen reader.
        if element.name in _MERE_BLOCKS:
            element.name = "div"
        elif element.name in _OF_AN_ELEMENT:
            element.string = _OF_AN_ELEMENT[element.name](element.get_text())
            element.name = "span"
        elif element.name in _OF_A_FORMULA:
            parts = ["".join(one.get_text().split()) for one in element.find_all(recursive=False)]
            element.string = _OF_A_FORMULA[element.name](*parts, "", "", "")
            element.name = "span"
    return title, str(page.main or page)


def _inline_html(_: Any, tokens: list[Any], index: int, *__: Any) -> str:
    """What only looks like a tag, as <your key> does, is text."""
    content = tokens[index].content
    return content if _INLINE_ELEMENT.match(content) else escape(content)


def markdown_as_html(text: str) -> str:
    # Past its own limit the parser would drop text in silence, and past Python's it raises.
    parser = MarkdownIt("commonmark", {"maxNesting": 10**6}).enable(["table", "strikethrough"])
    parser.add_render_rule("html_inline", _inline_html)
    return parser.render(text)


def plain_office_file(path: Path) -> BytesIO:
    """A copy of a Word or PowerPoint file."""
    from lxml import etree

    parser, copy = etree.XMLParser(resolve_entities=False), BytesIO()
    with ZipFile(path) as source, ZipFile(copy, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if _WITH_RUNS.fullmatch(name):
                root = etree.fromstring(content, parser)
                for text in root.iter(f"{_WORD}t", f"{_DRAWING}t"):
                    text.text = _as_shown(text.text or "", text.getparent().find("{*}rPr"))
                content = etree.tostring(root, encoding="utf-8")
            target.writestr(name, content)
    copy.seek(0)
    return copy


def _as_shown(text: str, style: Any) -> str:
    """Word has a run's style in elements, and PowerPoint in attributes."""
    if style is None:
        return text
    word = {one.tag.removeprefix(_WORD): one.get(f"{_WORD}val") for one in style.iterchildren("*")}
    height = float(style.get("baseline", "0").rstrip("%"))
    if height > 0 or word.get("vertAlign") == "superscript":
        text = raised(text)
    elif height < 0 or word.get("vertAlign") == "subscript":
        text = _lowered(text)
    in_word = any(word.get(name, "0") not in ("0", "false") for name in ("strike", "dstrike"))
    return _struck(text) if in_word or style.get("strike", "noStrike") != "noStrike" else text


def plain_workbook(path: Path) -> BytesIO:
    """A copy with the formulas' values, and without hidden rows and columns."""
    from openpyxl import load_workbook

    book, copy = load_workbook(BytesIO(path.read_bytes()), data_only=True), BytesIO()
    for sheet in book.worksheets:
        rows = [number for number, one in sheet.row_dimensions.items() if one.hidden]
        hidden = (one for one in sheet.column_dimensions.values() if one.hidden)
        columns = [n for one in hidden for n in range(one.min, min(one.max, sheet.max_column) + 1)]
        for merged in list(sheet.merged_cells.ranges) if rows or columns else ():
            value = merged.start_cell.value  # A merged range would not move with its cells.
            sheet.unmerge_cells(merged.coord)
            for row, column in merged.cells:
                sheet.cell(row, column, value)
        for number in sorted(columns, reverse=True):
            sheet.delete_cols(number)
        _delete_rows(sheet, set(rows))
    book.save(copy)
    copy.seek(0)
    return copy


def _delete_rows(sheet: Any, numbers: set[int]) -> None:
    """In one pass, since openpyxl's own way moves all later rows for each."""
    if not numbers:
        return
    kept = [number for number in range(1, sheet.max_row + 1) if number not in numbers]
    last = sheet.cell(1, sheet.max_column).column_letter
    for new, old in enumerate(kept, start=1):
        sheet.move_range(f"A{old}:{last}{old}", rows=new - old)
    sheet.delete_rows(len(kept) + 1, sheet.max_row)
