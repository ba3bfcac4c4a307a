"""Accounts for every row, as kept, cut or dropped, and for every field that is not used."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from cings.data.examples import Dropped, Example
from cings.data.records.record import Record
from cings.errors import CingsError, abridged, counted_rows

logger = logging.getLogger("cings")

UNANSWERABLE = "the question is unanswerable"
_ROWS_NAMED = 3
_FIELDS_NAMED = 100
# `synthesize` writes these for people to read, so a user has lost nothing by them.
_OUR_MARKS = ("model_made", "made_by")


@dataclass
class Tally:
    count: int = 0
    first: list[str] = field(default_factory=list)

    def add(self, place: str) -> None:
        self.count += 1
        if self.count <= _ROWS_NAMED:
            self.first.append(place)

    def __str__(self) -> str:
        return abridged(self.first, _ROWS_NAMED, total=self.count)


@dataclass
class UnusedFields:
    """What reading left out of the rows that it kept: whole fields, and whatever is noted."""

    source: str
    unused: Counter[str] = field(default_factory=Counter)
    notes: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))

    def add(self, record: Record) -> None:
        self.unused.update({name: 1 for name in record.unused() if name not in _OUR_MARKS})
        for note in dict.fromkeys(record.notes):
            self.notes[note].add(record.origin.removeprefix(f"{self.source}, "))

    def lines(self) -> list[str]:
        counts = [f"{name!r} in {counted_rows(count)}" for name, count in self.unused.items()]
        unused = [f"  Unused fields: {abridged(counts, _FIELDS_NAMED)}."] if counts else []
        noted = (
            f"  In {counted_rows(one.count)} ({one}), {note}." for note, one in self.notes.items()
        )
        return [*unused, *noted]

    def report(self) -> None:
        """For rows that are not counted."""
        if lines := self.lines():
            logger.info("%s:\n%s", self.source, "\n".join(lines))


@dataclass
class RowCounts:
    source: str
    remark: str = ""
    kept: int = 0
    with_context: int = 0
    with_image: int = 0
    by_reason: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    cut: Tally = field(default_factory=Tally)
    tokens_cut: int = 0
    unanswerable: int = 0

    def __post_init__(self) -> None:
        self.unused_fields = UnusedFields(self.source)

    @property
    def dropped(self) -> int:
        return sum(tally.count for tally in self.by_reason.values())

    @property
    def reasons(self) -> dict[str, int]:
        return {reason: tally.count for reason, tally in self.by_reason.items()}

    def drop(self, row: Dropped) -> None:
        self.by_reason[row.reason].add(self._place(row.origin))

    def filter(self, rows: Iterable[Example | Dropped]) -> Iterator[Example]:
        for row in rows:
            if isinstance(row, Dropped):
                self.drop(row)
            else:
                yield row

    def keep(self, example: Example, tokens_cut: int = 0) -> None:
        self.kept += 1
        self.with_context += example.has_context
        self.with_image += bool(example.image)
        self.unanswerable += not example.answerable
        if tokens_cut:
            self.cut.add(self._place(example.origin))
            self.tokens_cut += tokens_cut

    def drop_too_long(self, example: Example, limit: int, needs_answer: bool) -> None:
        reason = f"too long for {limit:,} tokens (--data.max_length), even with context cut"
        reason += " as far as its answer allows" if needs_answer and example.has_context else ""
        self.drop(Dropped(example.origin, reason))

    def keep_all(self, examples: Iterable[Example]) -> None:
        """For rows that have no token limit to meet."""
        for example in examples:
            self.keep(example)
        self.require_rows()

    def require_rows(self) -> None:
        if not self.kept:
            raise CingsError(f"Nothing is left to work on. {self}")

    def report(self, expected: Literal["context", "image"] | None = None) -> None:
        """Log the counts, with a warning if no row has what is `expected`."""
        logger.info("%s", self)
        if not expected or (self.with_image if expected == "image" else self.with_context):
            return
        hints = [f"No row has {'an image' if expected == 'image' else expected}."]
        if self.unused_fields.unused:
            hints.append(f"If an unused field holds it, add --data.columns '{{{expected}: NAME}}'.")
        if expected == "context":
            hints.append(
                "If it stands within a message or the question, say where with "
                "--data.context_tags NAME or --data.context_pattern REGEX."
            )
        logger.warning("%s", " ".join(hints))

    def __str__(self) -> str:
        images = f", {self.with_image:,} with an image" if self.with_image else ""
        unanswerable = f", {self.unanswerable:,} unanswerable" if self.unanswerable else ""
        lines = [
            f"{self.source}: {counted_rows(self.kept)} kept ({self.with_context:,} with context"
            f"{images}{unanswerable}), {self.cut.count:,} cut, {self.dropped:,} dropped."
        ]
        if self.remark:
            lines.append(f"  {self.remark}")
        if self.cut.count:
            lines.append(f"  {self.tokens_cut:,} context tokens cut: {self.cut}")
        for reason, tally in self.by_reason.items():
            lines.append(f"  {tally.count:,} dropped, {reason}: {tally}")
        if UNANSWERABLE in self.by_reason:
            lines.append("  --data.unanswerable keep keeps the unanswerable ones.")
        return "\n".join([*lines, *self.unused_fields.lines()])

    def _place(self, origin: str) -> str:
        return origin.removeprefix(f"{self.source}, ")
