"""A document of any kind as sections of plain text, each under its heading."""

import re
from collections.abc import Callable, Iterable
from contextlib import closing
from html import unescape
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from markdown_it import MarkdownIt
from markdown_it.token import Token

from cings.data.records.files import ending_of, opened
from cings.errors import CingsError, first_line

_MAX_BYTES = 500_000_000  # of a file, also once it is unpacked
_MAX_CHARACTERS = 20_000_000
_NOT_CONTENT = ("head", "script", "style", "nav", "template", "svg")
_FRONT_MATTER = re.compile(r"\A---\n((?:[\w-]+:.*\n)(?:.*\n){0,100}?)---\n")
_STATED_TITLE = re.compile(r"^title: *(.+)", re.MULTILINE | re.IGNORECASE)
_TAG = re.compile(r"<!--.*?(?:-->|\Z)|</?[A-Za-z][^<>]*>", re.DOTALL)
_ELEMENT = re.compile(r"</?(?:a|b|br|code|div|em|font|i|img|kbd|li|p|span|strong|su[bp]|u|ul)\b|<!")
_WRAPPED_LINE = re.compile(r"(?<=[\w,;]) *\n(?=[a-z(])")
_MARKDOWN = MarkdownIt("commonmark", {"maxNesting": 100}).enable("table")


class Section(NamedTuple):
    heading: str
    text: str


class Converted(NamedTuple):
    """`title` is empty if the document states none."""

    title: str
    sections: list[Section]


def convert(path: Path, encoding: str) -> Converted:
    """Any fault of the file is a CingsError that names it."""
    try:
        _require_small(path, path.stat().st_size)
        return _CONVERTERS[ending_of(path)](path, encoding)
    except CingsError:
        raise
    except Exception as error:  # Each library has many kinds of its own for a damaged file.
        raise CingsError(f"{path} cannot be read: {first_line(error)}") from error


def require_converters(paths: Iterable[Path]) -> None:
    for path in {ending_of(one): one for one in paths}.values():
        if not all(map(find_spec, _LIBRARIES.get(_CONVERTERS[ending_of(path)], ()))):
            raise CingsError(
                f"{path} needs the `documents` extra: pip install markdownify mammoth pypdfium2"
            )


def _text_file(path: Path, encoding: str) -> Converted:
    return Converted("", [Section("", _WRAPPED_LINE.sub(" ", _read(path, encoding)))])


def _markdown_file(path: Path, encoding: str) -> Converted:
    text = _read(path, encoding)
    front = _FRONT_MATTER.match(text)
    stated = _STATED_TITLE.search(front[1]) if front else None
    return _markdown(text[front.end() if front else 0 :], stated[1].strip("\"' ") if stated else "")


def _html_file(path: Path, encoding: str) -> Converted:
    return _html(path, path.read_bytes())  # A page names its own encoding.


def _word_file(path: Path, encoding: str) -> Converted:
    import mammoth

    with ZipFile(path) as archive:
        _require_small(path, sum(member.file_size for member in archive.infolist()))
    with path.open("rb") as file:
        title_as_heading = "p[style-name='Title'] => h1:fresh"
        page = mammoth.convert_to_html(file, style_map=title_as_heading, convert_image=lambda _: [])
    return _html(path, page.value)


def _pdf_file(path: Path, encoding: str) -> Converted:
    """A line is a heading if a bookmark has the same words."""
    import pypdfium2

    with closing(pypdfium2.PdfDocument(path)) as pdf:
        headings = {" ".join(mark.get_title().split()) for mark in pdf.get_toc()} - {""}
        pages = []
        for page in pdf:
            with closing(page):
                pages.append(page.get_textpage().get_text_bounded())
    # PDFium marks a hyphen at which a line broke.
    text = _checked(path, re.sub("[\x02\ufffe]", "", "\n".join(pages)))
    sections: list[tuple[str, list[str]]] = [("", [])]
    for line in text.splitlines():
        if (words := " ".join(line.split())) in headings:
            sections.append((words, []))
        else:
            sections[-1][1].append(words)
    unwrapped = (Section(one, _WRAPPED_LINE.sub(" ", "\n".join(lines))) for one, lines in sections)
    return Converted("", list(unwrapped))


def _html(path: Path, markup: bytes | str) -> Converted:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(markup, "html.parser")
    title = " ".join(page.title.get_text().split()) if page.title else ""
    for element in page(_NOT_CONTENT):
        element.extract()
    converter = MarkdownConverter(escape_misc=True, strip=["a", "img"], table_infer_header=True)
    converted = _markdown(_checked(path, converter.convert_soup(page.main or page)), "")
    return converted._replace(title=converted.title or title)


def _markdown(text: str, title: str) -> Converted:
    """Markup and the addresses of links go, since they cost tokens and answer no question."""
    sections: list[tuple[str, list[str]]] = [("", [])]
    tokens = _MARKDOWN.parse(text)
    for before, token in zip([None, *tokens], tokens, strict=False):
        if before and before.type == "heading_open":
            sections.append((" ".join(_inline(token).split()), []))
            is_first = len(sections) == 2 and before.tag == "h1"
            title = title or (sections[-1][0] if is_first else "")
        else:
            sections[-1][1].append(_block(token, before))
    return Converted(title, [Section(heading, "".join(parts)) for heading, parts in sections])


def _block(token: Token, before: Token | None) -> str:
    """A list's items and a table's rows each take a line, and a blank line ends a paragraph."""
    match token.type:
        case "inline":
            return _inline(token)
        case "fence" | "code_block":
            return f"{token.content.rstrip()}\n\n"
        case "html_block":
            return f"{' '.join(unescape(_TAG.sub(' ', token.content)).split())}\n\n"
        case "list_item_open":
            return f"{token.info}. " if token.info else "- "
        case "td_open" | "th_open":
            return "" if before and before.type == "tr_open" else " | "
        case "paragraph_close":
            return "\n" if token.hidden else "\n\n"
        case "tr_close" | "table_close" | "bullet_list_close" | "ordered_list_close":
            return "\n"
    return ""


def _inline(token: Token) -> str:
    return "".join(map(_inline_part, token.children or ())).strip()


def _inline_part(token: Token) -> str:
    """What only looks like a tag, as <your key> does, is text."""
    if token.type in ("softbreak", "hardbreak") or token.content.startswith("<br"):
        return " "
    is_markup = token.type == "html_inline" and _ELEMENT.match(token.content)
    return "" if is_markup or token.type == "image" else token.content


def _read(path: Path, encoding: str) -> str:
    with opened(path, encoding) as file:
        return _checked(path, file.read(_MAX_CHARACTERS + 1))


def _checked(path: Path, text: str) -> str:
    if len(text) > _MAX_CHARACTERS:
        raise CingsError(f"{path} has more than the limit of {_MAX_CHARACTERS:,} characters.")
    return text


def _require_small(path: Path, size: int) -> None:
    if size > _MAX_BYTES:
        raise CingsError(f"{path} holds more than the limit of {_MAX_BYTES:,} bytes.")


_Converter = Callable[[Path, str], Converted]
_CONVERTERS: dict[str, _Converter] = {
    ".md": _markdown_file,
    ".markdown": _markdown_file,
    ".txt": _text_file,
    ".html": _html_file,
    ".htm": _html_file,
    ".pdf": _pdf_file,
    ".docx": _word_file,
}
_LIBRARIES: dict[_Converter, tuple[str, ...]] = {
    _html_file: ("markdownify",),
    _word_file: ("markdownify", "mammoth"),
    _pdf_file: ("pypdfium2",),
}
DOCUMENT_ENDINGS = tuple(_CONVERTERS)
