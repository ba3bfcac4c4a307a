"""From a path or Hub id to checked Examples."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

from cings.errors import CingsError, require_at_least
from cings.examples import Dropped, Example
from cings.hub import could_be_hub_id
from cings.records.dataset_rows import dataset_rows
from cings.records.files import ENDINGS, ending_of, numbered, read_file
from cings.records.record import Record, column_key
from datamodules.census import Census
from datamodules.sources.llava import LlavaReader
from datamodules.sources.native import NativeReader
from datamodules.sources.nq_swap import NqSwapReader
from datamodules.sources.reader import Reader, SelfRagFilter
from datamodules.sources.selfrag import SelfRagReader
from datamodules.sources.squad import SquadReader

logger = logging.getLogger("cings")

# `auto` takes the first of these that recognises a source's first row.
READERS: dict[str, type[Reader]] = {
    "selfrag": SelfRagReader,
    "squad": SquadReader,
    "nq_swap": NqSwapReader,
    "llava": LlavaReader,
    "native": NativeReader,
    "ctxs": NativeReader,
}
_COLUMNS = tuple(dict.fromkeys(name for reader in READERS.values() for name in reader.columns))
TRAINING_SPLITS = ("train",)
EVALUATION_SPLITS = ("validation", "dev", "test")
MAX_ROW_CHARACTERS = 2_000_000


@dataclass(frozen=True)
class DataSource:
    path: str
    format: str = "auto"
    subset: str | None = None
    split: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    limit: int | None = None
    selfrag_filter: SelfRagFilter = "relevant"
    takes_pictures: bool = False

    def __post_init__(self) -> None:
        require_at_least(1, "--data.limit", self.limit)
        if self.format not in ("auto", *READERS):
            known = ", ".join(("auto", *READERS))
            raise CingsError(f"--data.format must be one of {known}, not {self.format!r}.")
        if unknown := [name for name in self.columns if column_key(name) not in _COLUMNS]:
            raise CingsError(f"--data.columns: {unknown[0]!r} is not one of {', '.join(_COLUMNS)}.")

    @property
    def default_name(self) -> str:
        name = Path(self.path).resolve().name
        for ending in (".gz", *ENDINGS):
            name = name[: -len(ending)] if name.lower().endswith(ending) else name
        return re.sub(r"[^\w.-]+", "_", "-".join(filter(None, (name, self.subset, self.split))))

    def read(
        self, splits: Sequence[str], need_answers: bool = True
    ) -> tuple[list[Example], Census]:
        """The usable examples, and a count of the rows left out."""
        reader, examples, census = self._open(splits, need_answers)
        return list(_numbered_repeats(examples) if reader.ids_may_repeat else examples), census

    def stream(self, splits: Sequence[str]) -> tuple[Iterator[Example], Census]:
        """The same, one at a time. The census is complete once they have all been taken."""
        return self._open(splits, need_answers=True)[1:]

    def _open(
        self, splits: Sequence[str], need_answers: bool
    ) -> tuple[Reader, Iterator[Example], Census]:
        records = self.records(splits)
        first = next(records, None)
        if first is None:
            raise CingsError(f"{self.path} has no rows.")
        for theirs in self.columns.values():
            first.require(column_key(theirs))
        kind = self._reader(first.renamed(self.columns))
        reader = kind(need_answers, self.selfrag_filter, self.takes_pictures)
        census = Census(self.path, columns=tuple(first.fields))
        renamed = (record.renamed(self.columns) for record in chain([first], records))
        rows = chain.from_iterable(map(reader.read, renamed))
        checked = (row if isinstance(row, Dropped) else _checked(row, need_answers) for row in rows)
        return reader, islice(census.sift(checked), self.limit), census

    def _reader(self, first: Record) -> type[Reader]:
        if self.format != "auto":
            return READERS[self.format]
        return next(reader for reader in READERS.values() if reader.recognises(first))

    def records(self, splits: Sequence[str]) -> Iterator[Record]:
        path = Path(self.path).expanduser()
        is_hub_id = could_be_hub_id(self.path) and ending_of(path) not in ENDINGS
        if path.is_dir() or (is_hub_id and not path.exists()):
            wanted = [self.split] if self.split else splits
            return numbered(dataset_rows(self.path, self.subset, wanted, bool(self.split)))
        return read_file(path, dict.fromkeys([*map(column_key, self.columns.values()), *_COLUMNS]))


def read_references(path: str) -> list[Example]:
    """Gold answers: any evaluation dataset, or just rows of `id` and `answers`."""
    source = DataSource(path, takes_pictures=True)
    records = source.records(EVALUATION_SPLITS)
    first = next(records, None)
    if first is None or NativeReader.has_question(first) or not first.has("answers", "answer"):
        examples, census = source.read(EVALUATION_SPLITS)
        if census.dropped:
            logger.warning("%s: %d rows have no question or answer.", path, census.dropped)
        return examples
    gold = ((record, record.texts("answers", "answer")) for record in chain([first], records))
    return [Example(row.id, (), answers=found, origin=row.origin) for row, found in gold if found]


def _numbered_repeats(examples: Iterable[Example]) -> Iterator[Example]:
    uses: Counter[str] = Counter()
    for example in examples:
        uses[example.id] += 1
        is_first = uses[example.id] == 1
        yield example if is_first else replace(example, id=f"{example.id}#{uses[example.id]}")


def _checked(example: Example, need_answers: bool) -> Example | Dropped:
    parts = (part for turn in example.turns for part in (turn.instruction, *turn.reply))
    characters = len(example.system) + sum(len(str(part)) for part in parts)
    if characters > MAX_ROW_CHARACTERS:
        raise CingsError(
            f"{example.origin}: the row has {characters:,} characters of text, "
            f"and the limit is {MAX_ROW_CHARACTERS:,}."
        )
    # A picture alone may open a conversation.
    if not all(turn.instruction.strip() for turn in example.turns[bool(example.image) :]):
        return Dropped(example.origin, "the question is empty")
    if not all(turn.response for turn in example.turns[: None if need_answers else -1]):
        return Dropped(example.origin, "the response is empty")
    return example
