"""Passages to retrieve from: documents, rows of text as in DPR's Wikipedia, or a dataset's own."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from cings.data.readers.native import NativeReader
from cings.data.records.files import ENDINGS, UTF_8, ending_of, records_at
from cings.data.records.record import Record
from cings.data.row_counts import Tally, UnusedFields
from cings.data.source import MAX_ROW_CHARACTERS, DataSource, chosen_columns, header_names
from cings.errors import CingsError, abridged
from cings.retrieval.chunking import Chunking
from cings.retrieval.conversion import DOCUMENT_ENDINGS, convert, require_converters
from cings.retrieval.index import Document
from cings.runtime.progress import with_progress
from cings.runtime.storage import file_stamp

logger = logging.getLogger("cings")

_TABLE_ENDINGS = {*ENDINGS, ".arrow"} - {*DOCUMENT_ENDINGS} | {".xlsx"}
_FILES_NAMED = 200
_NOTES_OF_A_DATASET = 2  # beside its README, such as a licence

_TEXT, _ID = (
    ("text", "contents", "content", "page_content", "passage", "context"),
    ("id", "_id", "docid"),
)
_SPLITS = ("train", "corpus", "validation", "dev", "test")


def document_files(location: str) -> list[Path]:
    """The documents at a path. A folder counts only if it has more of them than data files.

    A workbook is a document among others, and otherwise a table of passages.
    """
    found = _files(Path(location).expanduser())
    files = [one for one in found if ending_of(one) in DOCUMENT_ENDINGS]
    tables = [one for one in found if ending_of(one) in _TABLE_ENDINGS]
    prose = [one for one in set(files) - set(tables) if one.name.lower() != "readme.md"]
    return files if len(prose) > min(len(tables), _NOTES_OF_A_DATASET) or not tables else []


def _files(root: Path) -> list[Path]:
    """Links are followed, into each folder once."""
    if not root.is_dir():
        return [root] if root.is_file() else []
    found, seen = list[Path](), set[Path]()
    for folder, inner, names in os.walk(root, onerror=_name_unread_folder, followlinks=True):
        is_new = (place := Path(folder).resolve()) not in seen
        seen.add(place)
        inner[:] = sorted(name for name in inner if is_new and not name.startswith("."))
        found += (Path(folder, name) for name in names if is_new and not name.startswith("."))
    return sorted(found)


def _name_unread_folder(error: OSError) -> None:
    logger.warning("Left out: %s", error)


def _name_left_out(files: Iterable[Path], reason: str) -> None:
    if names := sorted(map(_readable, files)):
        logger.warning(
            "%d files are left out, %s: %s", len(names), reason, abridged(names, _FILES_NAMED)
        )


def _readable(path: Path | str) -> str:
    """A name from another system may not be UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


@dataclass(frozen=True)
class Corpus:
    """`columns` maps id, title or text to a table's name for it. Only documents are chunked."""

    location: str
    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str = UTF_8
    chunking: Chunking = field(default_factory=Chunking)
    pdf_layout: bool = False

    def __iter__(self) -> Iterator[Document]:
        if self.files:
            documents = self._passages()
        else:
            found = _files(Path(self.location).expanduser())
            prose = (one for one in found if ending_of(one) in {*DOCUMENT_ENDINGS} - _TABLE_ENDINGS)
            _name_left_out(prose, "since their folder is read as a dataset")
            documents = _table(self.location, self.columns, self.encoding)
        count = 0
        for document in with_progress(documents, "Reading the corpus"):
            count += 1
            yield document
        if not count:
            raise CingsError(f"{self.location} has no passages.")
        logger.info("%s: %s passages.", self.location, f"{count:,}")

    @cached_property
    def files(self) -> list[Path]:
        """The documents, if that is what it holds."""
        return [] if self.columns else document_files(self.location)

    @property
    def stamp(self) -> str:
        """A digest that changes whenever the passages may have changed."""
        if self.files:
            layout = ", with layout models" if self.pdf_layout else ""
            return f"{file_stamp(*filter(Path.exists, self.files))}, {self.chunking}{layout}"
        path = Path(self.location).expanduser()
        return file_stamp(path) if path.is_file() else self.location

    def source_of(self, document: Document) -> str:
        """What a passage is a part of: its file, or in a table its title."""
        return document.id.rpartition("#")[0] if self.files else document.title or document.id

    def _passages(self) -> Iterator[Document]:
        """A passage's id is its file and its number there. One file is in memory at a time."""
        root, unread = Path(self.location).expanduser(), 0
        require_converters(self.files, self.pdf_layout)
        others = set(_files(root)) - set(self.files)
        _name_left_out(others, f"since they are not {', '.join(DOCUMENT_ENDINGS)}")
        for path in self.files:
            try:
                document = convert(path, self.encoding, self.pdf_layout)
                if not document.sections:
                    is_pdf = ending_of(path) == ".pdf"
                    advice = " If it is a scan, it needs OCR first." if is_pdf else ""
                    raise CingsError(f"{path} has no text.{advice}")
            except CingsError as error:
                logger.warning("Left out: %s", error)
                unread += 1
                continue
            source = _readable(path.relative_to(root).as_posix() if root.is_dir() else path.name)
            passages = self.chunking.passages(document, _readable(path.stem))
            for number, (title, text) in enumerate(passages, start=1):
                yield Document(f"{source}#{number}", title, text)
        read = f"{len(self.files) - unread:,}"
        logger.info("%s: %s documents read, and %d left out.", root, read, unread)


def _table(location: str, columns: Mapping[str, str], encoding: str) -> Iterator[Document]:
    known = header_names(columns, (*_TEXT, *_ID, "title"))
    records = records_at(location, known, None, _SPLITS, encoding=encoding)
    if (first := next(records, None)) is None:
        raise CingsError(f"{location} has no rows.")
    chosen, source = chosen_columns(columns, first), DataSource(location, encoding=encoding)
    renamed = first.renamed(chosen)
    has_questions = NativeReader.has_question(renamed) or source.mapping_of(renamed)
    if (has_questions and not renamed.has("text")) or renamed.has("data", "paragraphs"):
        return _contexts(source)
    return _rows(location, (record.renamed(chosen) for record in chain([first], records)))


def _rows(location: str, records: Iterable[Record]) -> Iterator[Document]:
    blank, unused_fields = Tally(), UnusedFields(location)
    for record in records:
        text, title = record.text(*_TEXT).strip(), record.optional_text("title").strip()
        if len(text) > MAX_ROW_CHARACTERS:
            raise record.error(f"a passage may have at most {MAX_ROW_CHARACTERS:,} characters")
        if text:
            yield Document(record.optional_text(*_ID).strip() or record.id, title, text)
            unused_fields.add(record)
        else:
            blank.add(record.origin.removeprefix(f"{location}, "))
    unused_fields.report()
    if blank.count:
        logger.warning("%s: %d rows are left out, with no text: %s", location, blank.count, blank)


def _contexts(source: DataSource) -> Iterator[Document]:
    examples, _ = replace(source, takes_images=True).read(_SPLITS, need_answers=False)
    passages = dict.fromkeys(one for row in examples for turn in row.turns for one in turn.passages)
    for number, passage in enumerate(passages, start=1):
        yield Document(str(number), passage.title, passage.text)
