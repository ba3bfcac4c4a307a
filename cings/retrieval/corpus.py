"""Passages to retrieve from: documents, rows of text as in DPR's Wikipedia, or a dataset's own."""

import logging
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

_TABLE_ENDINGS = {*ENDINGS, ".arrow"} - {*DOCUMENT_ENDINGS}
_FILES_NAMED = 20
_NOTES_OF_A_DATASET = 2  # beside its README, such as a licence

_TEXT, _ID = (
    ("text", "contents", "content", "page_content", "passage", "context"),
    ("id", "_id", "docid"),
)
_SPLITS = ("train", "corpus", "validation", "dev", "test")


def document_files(location: str) -> list[Path]:
    """The documents at a path. A folder counts only if it has more of them than data files."""
    found = _files(Path(location).expanduser())
    files = [one for one in found if ending_of(one) in DOCUMENT_ENDINGS]
    tables = [one for one in found if ending_of(one) in _TABLE_ENDINGS]
    prose = [one for one in files if one.name.lower() != "readme.md"]
    return files if len(prose) > min(len(tables), _NOTES_OF_A_DATASET) or not tables else []


def read_documents(location: str, encoding: str, chunking: Chunking) -> Iterator[Document]:
    """A passage's id is its file and its number there. Only one file is in memory at a time."""
    root, files = Path(location).expanduser(), document_files(location)
    require_converters(files)
    if others := [str(one) for one in sorted(set(_files(root)) - set(files))]:
        kinds, names = ", ".join(DOCUMENT_ENDINGS), abridged(others, _FILES_NAMED)
        logger.warning(
            "%d files are left out, since they are not %s: %s", len(others), kinds, names
        )
    unread = 0
    for path in files:
        try:
            document = convert(path, encoding)
            if not any(section.text.strip() for section in document.sections):
                advice = (
                    " If it is a scan, it needs OCR first." if ending_of(path) == ".pdf" else ""
                )
                raise CingsError(f"{path} has no text.{advice}")
        except CingsError as error:
            logger.warning("Left out: %s", error)
            unread += 1
            continue
        source = path.relative_to(root).as_posix() if root.is_dir() else path.name
        for number, (title, text) in enumerate(chunking.passages(document, path.stem), start=1):
            yield Document(f"{source}#{number}", title, text)
    logger.info("%s: %s documents read, and %d left out.", root, f"{len(files) - unread:,}", unread)


def _files(root: Path) -> list[Path]:
    if not root.is_dir():
        return [root] if root.is_file() else []
    found = (one for one in root.rglob("*") if not one.is_dir())
    return sorted(one for one in found if "/." not in f"/{one.relative_to(root).as_posix()}")


@dataclass(frozen=True)
class Corpus:
    """`columns` maps id, title or text to a table's name for it. Only documents are chunked."""

    location: str
    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str = UTF_8
    chunking: Chunking = field(default_factory=Chunking)

    def __iter__(self) -> Iterator[Document]:
        if self.files:
            documents = read_documents(self.location, self.encoding, self.chunking)
        else:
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
            return f"{file_stamp(*filter(Path.exists, self.files))}, {self.chunking}"
        path = Path(self.location).expanduser()
        return file_stamp(path) if path.is_file() else self.location

    def source_of(self, document: Document) -> str:
        """What a passage is a part of: its file, or in a table its title."""
        return document.id.rpartition("#")[0] if self.files else document.title or document.id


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
