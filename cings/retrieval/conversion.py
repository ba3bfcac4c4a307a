"""A document of any kind as sections of plain text and tables."""

import logging
import re
import sys
from collections.abc import Callable, Iterable
from functools import cache
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from zipfile import ZipFile

import regex

from cings.data.records.files import ending_of, opened
from cings.errors import CingsError, abridged, first_line
from cings.retrieval import markup
from cings.retrieval.sections import (
    Converted,
    DoclingParts,
    Heading,
    Part,
    sections_of,
    with_lines_joined,
)

logger = logging.getLogger("cings")

_MAX_BYTES = 500_000_000  # of a file, also once it is unpacked
_MAX_CHARACTERS = 20_000_000
_FRONT_MATTER = re.compile(r"\A---\n((?:[\w-]+:.*\n)(?:.*\n){0,100}?)---\n")
_STATED_TITLE = re.compile(r"^title: *(.+)", re.MULTILINE | re.IGNORECASE)
_WRAPPED_LINE = regex.compile(r"(?<=[\w,;]) *\n(?=[\p{Ll}(])")
_AS_BROWSERS_READ = dict.fromkeys(("iso-8859-1", "latin1", "us-ascii", "ascii"), "cp1252")
_OFFICE = {
    ".docx": ("msword_backend.MsWordDocumentBackend", markup.plain_office_file),
    ".pptx": ("mspowerpoint_backend.MsPowerpointDocumentBackend", markup.plain_office_file),
    ".xlsx": ("msexcel_backend.MsExcelDocumentBackend", markup.plain_workbook),
}
_LIBRARIES = {".docx": "docx", ".pptx": "pptx", ".pdf": "pypdfium2"}


def convert(path: Path, encoding: str, pdf_layout: bool) -> Converted:
    """Any fault of the file is a CingsError that names it."""
    try:
        _require_small(path, path.stat().st_size)
        if pdf_layout and ending_of(path) == ".pdf":
            document = _titled("", DoclingParts(_layout_reader().convert(path).document))
        else:
            document = _CONVERTERS[ending_of(path)](path, encoding)
        _require_short(path, sum(one.characters for one in document.sections))
        return document
    except CingsError:
        raise
    except RecursionError as error:
        raise CingsError(f"{path} nests its lists or elements too deeply.") from error
    except Exception as error:  # Each library has many kinds of its own for a damaged file.
        raise CingsError(f"{path} cannot be read: {first_line(error)}") from error


def require_converters(paths: Iterable[Path], pdf_layout: bool) -> None:
    for ending, path in {ending_of(one): one for one in paths}.items():
        if ending in _LIBRARIES and not find_spec(_LIBRARIES[ending]):
            raise CingsError(
                f"{path} needs the `documents` extra: "
                "pip install 'docling-slim[format-office]' pypdfium2"
            )
        if ending == ".pdf" and pdf_layout and not find_spec("docling_ibm_models"):
            raise CingsError("--pdf_layout needs Docling's models: pip install docling")


@cache
def _layout_reader() -> Any:
    return resolve_name("docling.document_converter.DocumentConverter")()


def _text_file(path: Path, encoding: str) -> Converted:
    return Converted("", sections_of([_WRAPPED_LINE.sub(" ", _read(path, encoding))]))


def _markdown_file(path: Path, encoding: str) -> Converted:
    text = _read(path, encoding)
    front = _FRONT_MATTER.match(text)
    stated = _STATED_TITLE.search(front[1]) if front else None
    converted = _page(markup.markdown_as_html(text[front.end() if front else 0 :]))
    return converted._replace(title=stated[1].strip("\"' ")) if stated else converted


def _html_file(path: Path, encoding: str) -> Converted:
    from bs4.dammit import EncodingDetector

    declared = EncodingDetector.find_declared_encoding(path.read_bytes(), is_html=True)
    return _page(_read(path, _AS_BROWSERS_READ.get(declared or "", declared) or encoding))


def _page(html: str) -> Converted:
    title, content = markup.plain_page(html)
    source = BytesIO(f'<meta charset="utf-8">{content}'.encode())
    kind = _of_docling("datamodel.backend_options.HTMLBackendOptions")
    options = kind(add_title=False, infer_furniture=False)
    return _titled(title, _read_by("html_backend.HTMLDocumentBackend", source, "html", options))


def _office_file(path: Path, encoding: str) -> Converted:
    with ZipFile(path) as archive:
        _require_small(path, sum(member.file_size for member in archive.infolist()))
    backend, made_plain = _OFFICE[ending := ending_of(path)]
    parts = _read_by(backend, made_plain(path), ending.removeprefix("."))
    return _titled("", parts)


def _read_by(backend: str, source: BytesIO, kind: str, options: Any = None) -> DoclingParts:
    """Docling's converter would also import all its pipelines, which takes seconds."""
    input_format = _of_docling("datamodel.base_models.InputFormat")(kind)
    document, reader = map(_of_docling, ("datamodel.document.InputDocument", f"backend.{backend}"))
    given = document(source, input_format, reader, options, f"document.{kind}")
    if not given.valid:
        raise ValueError("it is damaged, or empty")
    return DoclingParts(given._backend.convert())


@cache
def _of_docling(name: str) -> Any:
    """It would import torch to choose a model for speech, at a cost of 3 s and 0.5 GB."""
    is_hidden = sys.modules.setdefault("torch", None) is None  # type: ignore[arg-type]
    try:
        return resolve_name(f"docling.{name}")
    finally:
        if is_hidden:
            del sys.modules["torch"]


def _pdf_file(path: Path, encoding: str) -> Converted:
    from cings.retrieval.pdf import read_pdf

    lines, blank = read_pdf(path)
    if blank and any(lines):
        pages = abridged(list(map(str, blank)), 20)
        logger.warning(
            "%s: %d pages are left out, with no text. A scan needs OCR first: %s",
            path,
            len(blank),
            pages,
        )
    parts = (
        _WRAPPED_LINE.sub(" ", one) if isinstance(one, str) else one
        for one in with_lines_joined(lines)
    )
    return Converted("", sections_of(parts))


def _titled(title: str, found: Iterable[Part]) -> Converted:
    """A first heading of the top level is the document's title."""
    parts = list(found)
    first = next((one for one in parts if isinstance(one, Heading)), None)
    return Converted(first.text if first and first.level == 0 else title, sections_of(parts))


def _read(path: Path, encoding: str) -> str:
    with opened(path, encoding) as file:
        text = file.read(_MAX_CHARACTERS + 1)
    _require_short(path, len(text))
    return text


def _require_short(path: Path, characters: int) -> None:
    if characters > _MAX_CHARACTERS:
        raise CingsError(f"{path} has more than the limit of {_MAX_CHARACTERS:,} characters.")


def _require_small(path: Path, size: int) -> None:
    if size > _MAX_BYTES:
        raise CingsError(f"{path} holds more than the limit of {_MAX_BYTES:,} bytes.")


_CONVERTERS: dict[str, Callable[[Path, str], Converted]] = {
    ".md": _markdown_file,
    ".markdown": _markdown_file,
    ".txt": _text_file,
    ".html": _html_file,
    ".htm": _html_file,
    ".pdf": _pdf_file,
    **dict.fromkeys(_OFFICE, _office_file),
}
DOCUMENT_ENDINGS = tuple(_CONVERTERS)
