"""KILT's tasks, and its Wikipedia: 35 GB, of which a cache keeps the paragraphs that rows cite."""

import gzip
import hashlib
import json
import logging
import re
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPException
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.request import urlopen

from cings.data.examples import Dropped, Example, Passage
from cings.data.folder import KILT, DataFolder
from cings.data.readers.native import NativeReader
from cings.data.readers.reader import Reader
from cings.data.records.files import records_at
from cings.data.records.record import Record
from cings.errors import CingsError, first_line
from cings.runtime.progress import with_progress
from cings.runtime.storage import file_stamp

logger = logging.getLogger("cings")

FILE_NAME = "kilt_knowledgesource.json"
MAX_PAGE_BYTES = 2**27
# A page's id stands before its lists, which hold other pages' ids. So most lines need no parsing.
_PAGE_ID = re.compile(rb'\{[^\[{]{0,200}?"wikipedia_id": *"?(\d+)[",]')
_TABLES = """
    CREATE TABLE IF NOT EXISTS spans (
        page, first, last, title, text, PRIMARY KEY (page, first, last)
    );
    CREATE TABLE IF NOT EXISTS source (stamp);
"""

KiltGold = Literal["longest", "all"]
_TRIVIA_SUBSET = "unfiltered.nocontext"


class Provenance(NamedTuple):
    page: str
    first: int  # Paragraphs count from 0, which is the title.
    last: int  # included


@dataclass(frozen=True)
class KnowledgeSource:
    """`location` is a file, perhaps gzipped, or a URL."""

    location: str
    cache: Path
    folder: DataFolder | None = None  # which downloads the file, if that is its usual place

    def passage(self, span: Provenance) -> Passage | None:
        """A fetched span's text, or None if the source does not have it."""
        row = self._cached(span)
        return Passage(row[1], row[0], span.page, gold=True) if row and row[1] else None

    def require(self, spans: Iterable[Provenance]) -> None:
        """Fail now if `fetch` would find no source."""
        if not self._file or self._file.is_file() or all(map(self._cached, spans)):
            return
        path = Path(self.location).expanduser()
        if self.folder and self.folder.will_download(path):
            return
        cause = self.folder and self.folder.problems([path])
        cause = cause or f"There is no {path}, which is {KILT}/{FILE_NAME} (35 GB)."
        raise CingsError(
            f"KILT's rows hold no passages. {cause} "
            "--data.knowledge_source names your own copy, and --data.context none does without."
        )

    def fetch(self, spans: Iterable[Provenance]) -> None:
        """One pass finds all that the cache lacks. What a killed pass found is kept."""
        spans = set(spans)
        if self.folder and self._file and not all(map(self._cached, spans)):
            self.folder.fetch([Path(self.location).expanduser()])
            self.__dict__.pop("_database", None)  # so that it notes the file that has come
        self.require(spans)
        wanted = defaultdict(list)
        for span in spans:
            if not self._cached(span):
                wanted[span.page].append(span)
        if not wanted:
            return
        logger.info("Looking for %s pages in %s.", f"{len(wanted):,}", self.location)
        for page, record in self._pages(wanted):
            self._store(wanted.pop(page), record.text("wikipedia_title"), _paragraphs(record))
            if not wanted:
                return
        self._store([span for spans in wanted.values() for span in spans], "", [])

    @property
    def _file(self) -> Path | None:
        return None if "://" in self.location else Path(self.location).expanduser().resolve()

    @cached_property
    def _database_file(self) -> Path:
        key = hashlib.sha256(str(self._file or self.location).encode()).hexdigest()[:16]
        return self.cache / "kilt-v1" / f"{key}.sqlite"

    @cached_property
    def _database(self) -> sqlite3.Connection:
        self._database_file.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self._database_file, timeout=60)
        database.executescript(f"PRAGMA synchronous = OFF; {_TABLES}")
        # The source may be deleted once it has been read, but another file starts afresh.
        stamp = (file_stamp(self._file),) if self._file and self._file.is_file() else None
        if stamp and stamp != database.execute("SELECT * FROM source").fetchone():
            with database:
                database.execute("DELETE FROM spans")
                database.execute("DELETE FROM source")
                database.execute("INSERT INTO source VALUES (?)", stamp)
        return database

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._database as database:
                yield database
        except sqlite3.Error as error:
            raise CingsError(
                f"Cannot use the cache {self._database_file}: {error}. It may be deleted."
            ) from error

    def _cached(self, span: Provenance) -> tuple[str, str] | None:
        query = "SELECT title, text FROM spans WHERE (page, first, last) = (?, ?, ?)"
        with self._transaction() as database:
            return database.execute(query, span).fetchone()

    def _store(self, spans: Iterable[Provenance], title: str, paragraphs: list[str]) -> None:
        rows = (
            (*s, title, " ".join(" ".join(paragraphs[s.first : s.last + 1]).split())) for s in spans
        )
        with self._transaction() as database:
            database.executemany("INSERT OR REPLACE INTO spans VALUES (?, ?, ?, ?, ?)", rows)

    def _pages(self, wanted: Collection[str]) -> Iterator[tuple[str, Record]]:
        for number, line in enumerate(with_progress(self._lines(), "Wikipedia"), start=1):
            head = _PAGE_ID.match(line)
            if line.isspace() or (head and head[1].decode() not in wanted and line[-1:] == b"\n"):
                continue
            origin = f"{self.location}, line {number}"
            if len(line) > MAX_PAGE_BYTES:
                raise CingsError(f"{origin}: a page may have at most {MAX_PAGE_BYTES:,} bytes.")
            try:
                record = Record(json.loads(line), origin)
            except (ValueError, RecursionError) as error:
                cause = f"not one page in JSON ({error}). Is the download complete?"
                raise CingsError(f"{origin}: {cause}") from error
            if (page := record.text("wikipedia_id").strip()) in wanted:
                yield page, record

    def _lines(self) -> Iterator[bytes]:
        try:
            with self._file.open("rb") if self._file else urlopen(self.location, timeout=60) as raw:
                file = gzip.open(raw) if self.location.lower().endswith(".gz") else raw  # noqa: SIM115
                yield from iter(lambda: file.readline(MAX_PAGE_BYTES + 1), b"")
                if getattr(raw, "length", None):  # what a server promised, and did not send
                    raise EOFError("the download broke off")
        except (OSError, EOFError, ValueError, zlib.error, HTTPException) as error:
            raise CingsError(f"{self.location} cannot be read: {first_line(error)}") from error


def _paragraphs(page: Record) -> list[str]:
    """The original has a list, which the Hub's copy wraps as {"paragraph": [...]}."""
    page.require("text")
    text = page.fields["text"]
    paragraphs = text.get("paragraph") if isinstance(text, Mapping) else text
    if not (isinstance(paragraphs, list) and all(isinstance(one, str) for one in paragraphs)):
        raise page.error("'text' should be a list of paragraphs")
    return paragraphs


@dataclass(frozen=True)
class KiltReader(Reader):
    """Without `knowledge`, the rows get no passages."""

    knowledge: KnowledgeSource | None = None
    kilt_gold: KiltGold = "longest"
    trivia_questions: str | None = None

    columns = ("id", "input", "output")

    @classmethod
    def recognises(cls, record: Record) -> bool:
        outputs = record.fields.get("output")
        if isinstance(outputs, list) and not NativeReader.has_question(record):
            return all(isinstance(output, dict) for output in outputs)
        return record.fields.keys() - {"meta", "ctxs"} in ({"id", "input"}, {"id"})  # a test split

    def read(self, record: Record) -> Iterator[Example | Dropped]:
        if self.need_answers:
            record.require("output")
        question = record.optional_text("input").strip() or self._trivia_questions.get(record.id)
        passages = self._gold(record, self.knowledge) if self.knowledge else []
        if not question:
            yield Dropped(record.origin, f"no question in {self.trivia_questions}")
        elif self.knowledge and not passages:
            yield Dropped(record.origin, "no gold passage in the knowledge source")
        else:
            answers = answers_of(record)
            yield Example.from_question(
                question, passages, answers, id=record.id, origin=record.origin
            )

    def _gold(self, record: Record, knowledge: KnowledgeSource) -> list[Passage]:
        found = filter(None, map(knowledge.passage, provenance_of(record)))
        passages = list(dict.fromkeys(found))
        if self.kilt_gold == "longest" and passages:
            if len(passages) > 1:
                record.notes.append("all gold passages but the longest are left out")
            return [max(passages, key=lambda passage: len(passage.text.split()))]
        return passages

    @cached_property
    def _trivia_questions(self) -> dict[str, str]:
        """KILT may not republish TriviaQA's questions, so its rows have only their ids."""
        location, questions = self.trivia_questions, {}
        advice = "Name TriviaQA's wikipedia-dev.json with --data.trivia_questions."
        if not location:
            raise CingsError(f"{self.path} has rows with no question in 'input'. {advice}")
        try:
            columns = ("question_id", "questionid", "question")
            for record in records_at(location, columns, _TRIVIA_SUBSET, self.splits):
                questions[record.text(*columns[:2]).strip()] = record.text("question")
        except CingsError as error:
            raise CingsError(f"{self.path} lacks its questions. {advice} {error}") from error
        return questions


def answers_of(record: Record) -> tuple[str, ...]:
    answers = (
        answer for output in record.optional_records("output") for answer in output.texts("answer")
    )
    return tuple(dict.fromkeys(answers))


def provenance_of(record: Record) -> Iterator[Provenance]:
    """Some cite a whole page. The Hub writes -1 for their paragraphs, and they are passed over."""
    for output in record.optional_records("output"):
        for cited in output.optional_records("provenance"):
            ends = (cited.optional_text(f"{end}_paragraph_id") for end in ("start", "end"))
            try:
                first, last = (int(end or -1) for end in ends)
            except ValueError as error:
                raise cited.error("a paragraph's id should be a whole number") from error
            if 0 <= first <= last < 2**31:
                yield Provenance(cited.text("wikipedia_id").strip(), first, last)
