"""From a path or Hub id to checked Examples."""

import re
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

from cings.data.examples import Dropped, Example
from cings.data.fields import ContextChoice, retrieved_passages
from cings.data.marked_context import MarkedContext
from cings.data.readers.benchmark import BENCHMARK_READERS
from cings.data.readers.column_mappings import COLUMN_MAPPINGS, ColumnMapping
from cings.data.readers.kilt import KiltReader, KnowledgeSource, Provenance, provenance_of
from cings.data.readers.native import (
    ANSWERS,
    MESSAGES,
    NAMES_FOR_GOLD,
    NAMING_COLUMNS,
    LlavaReader,
    NativeReader,
)
from cings.data.readers.qa import (
    AmbigDocsReader,
    BasedReader,
    DropReader,
    NqConflictReader,
    NqSwapReader,
    RamDocsReader,
    SquadReader,
)
from cings.data.readers.reader import Reader
from cings.data.readers.selfrag import SelfRagReader
from cings.data.records.files import ENDINGS, UTF_8, numbered, records_at, require_encoding
from cings.data.records.record import ABSENT, Record, column_key, pulled
from cings.data.records.tables import NoHeaderError
from cings.data.row_counts import UNANSWERABLE, RowCounts
from cings.errors import CingsError, require_at_least
from cings.extensions import OWN_CODE, imported, is_own

Unanswerable = Literal["drop", "keep"]

# Where no shape fits, `auto` takes the first of these that recognises a source's first row.
READERS: dict[str, type[Reader]] = {
    "selfrag": SelfRagReader,
    "kilt": KiltReader,
    "based": BasedReader,
    "squad": SquadReader,
    "drop": DropReader,
    "nq_conflict": NqConflictReader,
    "ambigdocs": AmbigDocsReader,
    "ramdocs": RamDocsReader,
    "nq_swap": NqSwapReader,
    "llava": LlavaReader,
    "native": NativeReader,
    "ctxs": NativeReader,
}
_COLUMNS = tuple(dict.fromkeys(name for reader in READERS.values() for name in reader.columns))
_HEADER_NAMES = (
    *_COLUMNS,
    *(name for mapping in COLUMN_MAPPINGS.values() for name in mapping.names),
)
_READ_BY_NAME = ("weight", "label", "is_impossible", "disambiguations", "data", "paragraphs")
# A benchmark's reader is only taken by name, and knows its own columns.
_BY_NAME: Mapping[str, type[Reader]] = ChainMap(BENCHMARK_READERS, READERS)  # type: ignore[arg-type]
TRAINING_SPLITS = ("train",)
EVALUATION_SPLITS = ("validation", "dev", "test")
MAX_ROW_CHARACTERS = 2_000_000


@dataclass(frozen=True)
class DataSource:
    """`options` are for particular readers. Each gets those that it has a field for."""

    path: str
    format: str = "auto"
    subset: str | None = None
    split: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    limit: int | None = None
    takes_images: bool = False
    context: ContextChoice = field(default_factory=ContextChoice)
    options: Mapping[str, Any] = field(default_factory=dict)
    benchmark: str = ""  # the one that these rows are for, if any
    screen: Callable[[Example], Example | Dropped] | None = None  # It goes before `limit`.
    rows: Sequence[Mapping[str, Any]] | None = None  # given in Python, so that `path` is a name
    encoding: str = UTF_8
    marked: MarkedContext = field(default_factory=MarkedContext)
    unanswerable: Unanswerable = "drop"
    keeps_retrieved: bool = False
    keeps_own_fields: bool = False  # for rows that are written out again as they are

    def __post_init__(self) -> None:
        require_at_least(1, "--data.limit", self.limit)
        require_encoding(self.encoding)
        if self.unanswerable not in ("drop", "keep"):
            raise CingsError(f"--data.unanswerable is drop or keep, not {self.unanswerable!r}.")
        if self.format not in ("auto", *_BY_NAME, *COLUMN_MAPPINGS) and not is_own(self.format):
            known = ", ".join(("auto", *_BY_NAME, *COLUMN_MAPPINGS, OWN_CODE))
            raise CingsError(f"--data.format must be one of {known}, not {self.format!r}.")
        mapped = (name for name, theirs in self.columns.items() if theirs)
        if unknown := [name for name in mapped if column_key(name) not in _COLUMNS]:
            raise CingsError(f"--data.columns: {unknown[0]!r} is not one of {', '.join(_COLUMNS)}.")

    @property
    def default_name(self) -> str:
        if self.format in BENCHMARK_READERS and not Path(self.path).expanduser().is_file():
            return self.format
        name = Path(self.path).resolve().name
        for ending in (".gz", *(one for one in ENDINGS if one != ".txt")):  # as in stored runs
            name = name[: -len(ending)] if name.lower().endswith(ending) else name
        return re.sub(r"[^\w.-]+", "_", "-".join(filter(None, (name, self.subset, self.split))))

    def read(
        self, splits: Sequence[str], need_answers: bool = True
    ) -> tuple[list[Example], RowCounts]:
        """The usable examples, and a count of the rows left out."""
        reader, examples, row_counts = self._open(splits, need_answers)
        return list(_numbered_repeats(examples) if reader.ids_may_repeat else examples), row_counts

    def read_all(
        self,
        splits: Sequence[str],
        need_answers: bool = True,
        expected: Literal["context"] | None = "context",
    ) -> list[Example]:
        """For rows that have no token limit to meet. The counts are logged."""
        examples, row_counts = self.read(splits, need_answers)
        row_counts.keep_all(examples)
        row_counts.report(expected)
        return examples

    def stream(self, splits: Sequence[str]) -> tuple[Iterator[Example], RowCounts]:
        """The same, one at a time. The counts are complete once they have all been taken."""
        return self._open(splits, need_answers=True)[1:]

    def provenance(self, splits: Sequence[str]) -> Iterator[Provenance]:
        """What KILT rows cite. It ignores `limit`, so that a trial run fills the whole cache."""
        kind, records = self._recognised(splits, need_answers=False)
        for record in records if kind is KiltReader else ():
            yield from provenance_of(record)

    @property
    def knowledge(self) -> KnowledgeSource | None:
        return self.options.get("knowledge")

    def with_options(self, **options: Any) -> "DataSource":
        return replace(self, options={**self.options, **options})

    def reader(
        self, splits: Sequence[str], need_answers: bool = True, kind: type[Reader] | None = None
    ) -> Reader:
        kind = kind or _BY_NAME[self.format]
        own = {one.name: self.options[one.name] for one in fields(kind) if one.name in self.options}
        wanted = [self.split] if self.split else splits
        return kind(self.path, wanted, need_answers, self.takes_images, **own)

    def _open(
        self, splits: Sequence[str], need_answers: bool
    ) -> tuple[Reader, Iterator[Example], RowCounts]:
        kind, records = self._recognised(splits, need_answers)
        if self.options.get("keeps_reflections") and kind is not SelfRagReader:
            raise CingsError(
                f"The self_rag objective needs Self-RAG's tokens, and {self.path} has none."
            )
        if self.knowledge and kind is KiltReader:
            self.knowledge.fetch(self.provenance(splits))
        reader = self.reader(splits, need_answers, kind)
        row_counts = RowCounts(self.path, remark=reader.remark if not self.limit else "")
        rows = (row for record in records for row in self._rows_of(record, reader, row_counts))
        examples = row_counts.filter(rows)
        screened = row_counts.filter(map(self.screen, examples)) if self.screen else examples
        return reader, islice(screened, self.limit), row_counts

    def _rows_of(
        self, record: Record, reader: Reader, row_counts: RowCounts
    ) -> list[Example | Dropped]:
        rows = [
            row if isinstance(row, Dropped) else self._completed(row, record, reader.need_answers)
            for row in reader.read(record)
        ]
        if self.keeps_own_fields:
            rows = _with_own_fields(rows, record)
        if any(isinstance(row, Example) for row in rows):
            row_counts.unused_fields.add(record)
        return rows

    def _completed(self, example: Example, record: Record, need_answers: bool) -> Example | Dropped:
        if need_answers and not example.answerable and self.unanswerable == "drop":
            return Dropped(example.origin, UNANSWERABLE)
        if self.keeps_retrieved:
            example = replace(example, retrieved=retrieved_passages(record))
        row = self.context.applied(self.marked.applied(example, record.notes), record)
        return row if isinstance(row, Dropped) else _checked(row, need_answers)

    def _recognised(
        self, splits: Sequence[str], need_answers: bool
    ) -> tuple[type[Reader], Iterator[Record]]:
        """The format, and the source's rows under our names for their columns."""
        records = self.records(splits)
        try:
            first = next(records, None)
        except NoHeaderError as error:
            raise CingsError(f"{error} {NAMING_COLUMNS}") from error
        if first is None:
            raise CingsError(f"{self.path} has no rows.")
        records = chain([first], records)
        columns = chosen_columns(self.columns, first)
        if mapping := self.mapping_of(first):
            return NativeReader, (mapping.applied(one, columns, need_answers) for one in records)
        return self._format_of(first.renamed(columns)), (one.renamed(columns) for one in records)

    def mapping_of(self, first: Record) -> ColumnMapping | None:
        if self.format != "auto":
            return COLUMN_MAPPINGS.get(self.format)
        return next(
            (mapping for mapping in COLUMN_MAPPINGS.values() if mapping.recognises(first)), None
        )

    def _format_of(self, first: Record) -> type[Reader]:
        if self.format != "auto":
            return _BY_NAME.get(self.format, NativeReader)
        if self.benchmark == "drop" and first.has("orig_question"):
            return BasedReader
        # A format that has no use for a column which the user has named cannot be meant.
        named = {column_key(ours) for ours, theirs in self.columns.items() if theirs}
        readers = (one for one in READERS.values() if named <= {"id", *one.columns})
        return next((one for one in readers if one.recognises(first)), NativeReader)

    def records(self, splits: Sequence[str]) -> Iterator[Record]:
        rows = imported(self.format)(self.path) if is_own(self.format) else self.rows
        if rows is not None:
            return numbered((f"{self.path}, row {n}", row) for n, row in enumerate(rows, start=1))
        if self.format in BENCHMARK_READERS:
            return BENCHMARK_READERS[self.format].records(self.path, self.subset, self.split)
        wanted, known = [self.split] if self.split else splits, header_names(self.columns)
        return records_at(self.path, known, self.subset, wanted, bool(self.split), self.encoding)


def chosen_columns(columns: Mapping[str, str], first: Record) -> dict[str, str]:
    """The user's names for our columns, once they are known to be there."""
    for theirs in filter(None, columns.values()):
        if pulled(first.fields, theirs)[0] is ABSENT:
            raise first.missing(column_key(theirs))
    return {column_key(ours): theirs for ours, theirs in columns.items()}


def header_names(columns: Mapping[str, str], ours: Iterable[str] = _HEADER_NAMES) -> set[str]:
    theirs = [column_key(name) for name in columns.values() if name]
    return {*ours, *theirs, *(name.partition(".")[0] for name in theirs)}


def _with_own_fields(rows: list[Example | Dropped], record: Record) -> list[Example | Dropped]:
    """Keeps the record's unread fields. Any whose name a reader knows goes under `metadata`."""
    own = record.take_the_rest()
    known = {*_HEADER_NAMES, *NAMES_FOR_GOLD, *_READ_BY_NAME}
    if clashing := {name: own.pop(name) for name in list(own) if column_key(name) in known}:
        theirs = own.pop("metadata", {})
        own["metadata"] = (theirs if isinstance(theirs, dict) else {"metadata": theirs}) | clashing
    # A log's last reply is a response, and nothing says that it is right.
    is_log = record.has(*MESSAGES) and not record.has(*ANSWERS)
    changes: dict[str, Any] = {"metadata": own, **({"answers": ()} if is_log else {})}
    return [replace(row, **changes) if isinstance(row, Example) else row for row in rows]


def _numbered_repeats(examples: Iterable[Example]) -> Iterator[Example]:
    uses: Counter[str] = Counter()
    for example in examples:
        uses[example.id] += 1
        is_first = uses[example.id] == 1
        yield example if is_first else replace(example, id=f"{example.id}#{uses[example.id]}")


def _checked(example: Example, need_answers: bool) -> Example | Dropped:
    parts = (part for turn in example.turns for part in (turn.question, *turn.reply))
    characters = len(example.system + example.rejected) + sum(len(str(part)) for part in parts)
    if characters > MAX_ROW_CHARACTERS:
        raise CingsError(
            f"{example.origin}: the row has {characters:,} characters of text, "
            f"and the limit is {MAX_ROW_CHARACTERS:,}."
        )
    # An image alone may open a conversation.
    if not all(turn.instruction.strip() for turn in example.turns[bool(example.image) :]):
        return Dropped(example.origin, "the question is empty")
    if not all(turn.response for turn in example.turns[: None if need_answers else -1]):
        return Dropped(example.origin, "the response is empty")
    return example
