"""Passages to retrieve from: rows of text, as in DPR's Wikipedia, or a dataset's own contexts."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from cings.data.census import Tally
from cings.data.readers.native import NativeReader
from cings.data.records.location import records_at
from cings.data.records.record import Record, column_key
from cings.data.source import MAX_ROW_CHARACTERS, DataSource
from cings.errors import CingsError
from cings.retrieval.index import Document
from cings.runtime.progress import with_progress

logger = logging.getLogger("cings")

_TEXT, _ID = ("text", "contents", "content", "passage", "context"), ("id", "_id", "docid")
_SPLITS = ("train", "corpus", "validation", "dev", "test")


def read_corpus(location: str, columns: Mapping[str, str]) -> Iterator[Document]:
    """`columns` maps id, title or text to the corpus's name for it."""
    known = (*map(column_key, columns.values()), *_TEXT, *_ID, "title")
    records = (record.renamed(columns) for record in records_at(location, known, None, _SPLITS))
    first = next(records, None)
    if first is None:
        raise CingsError(f"{location} has no rows.")
    is_dataset = (NativeReader.has_question(first) and not first.has("text")) or first.has("data")
    documents = _contexts(location) if is_dataset else _rows(location, chain([first], records))
    count = 0
    for document in with_progress(documents, "Reading the corpus"):
        count += 1
        yield document
    if not count:
        raise CingsError(f"{location} has no passages.")
    logger.info("%s: %s passages.", location, f"{count:,}")


def _rows(location: str, records: Iterable[Record]) -> Iterator[Document]:
    blank = Tally()
    for record in records:
        text, title = record.text(*_TEXT).strip(), record.optional_text("title").strip()
        if len(text) > MAX_ROW_CHARACTERS:
            raise record.error(f"a passage may have at most {MAX_ROW_CHARACTERS:,} characters")
        if text:
            yield Document(record.optional_text(*_ID).strip() or record.id, title, text)
        else:
            blank.add(record.origin.removeprefix(f"{location}, "))
    if blank.count:
        logger.warning("%s: %d rows are left out, with no text: %s", location, blank.count, blank)


def _contexts(location: str) -> Iterator[Document]:
    examples, _ = DataSource(location).read(_SPLITS, need_answers=False)
    passages = dict.fromkeys(one for row in examples for turn in row.turns for one in turn.passages)
    for number, passage in enumerate(passages, start=1):
        yield Document(str(number), passage.title, passage.text)
