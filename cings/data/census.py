"""Accounts for every row: kept, cut or dropped."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from cings.data.examples import Dropped, Example
from cings.errors import CingsError, abridged

logger = logging.getLogger("cings")

_ROWS_NAMED = 3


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
class Census:
    source: str
    columns: tuple[str, ...] = ()
    remark: str = ""
    kept: int = 0
    with_context: int = 0
    with_image: int = 0
    by_reason: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    cut: Tally = field(default_factory=Tally)
    tokens_cut: int = 0

    @property
    def dropped(self) -> int:
        return sum(tally.count for tally in self.by_reason.values())

    def drop(self, row: Dropped) -> None:
        self.by_reason[row.reason].add(self._place(row.origin))

    def sift(self, rows: Iterable[Example | Dropped]) -> Iterator[Example]:
        for row in rows:
            if isinstance(row, Dropped):
                self.drop(row)
            else:
                yield row

    def keep(self, example: Example, tokens_cut: int = 0) -> None:
        self.kept += 1
        self.with_context += example.has_context
        self.with_image += bool(example.image)
        if tokens_cut:
            self.cut.add(self._place(example.origin))
            self.tokens_cut += tokens_cut

    def drop_too_long(self, example: Example, limit: int) -> None:
        reason = f"too long for {limit:,} tokens (--data.max_length), even with context cut"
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
        if expected and not (self.with_image if expected == "image" else self.with_context):
            logger.warning(
                "No row has %s. If it is in one of the columns %s, say which with "
                "--data.columns '{%s: NAME}'.",
                "an image" if expected == "image" else expected,
                ", ".join(self.columns),
                expected,
            )

    def __str__(self) -> str:
        images = f", {self.with_image:,} with an image" if self.with_image else ""
        lines = [
            f"{self.source}: {self.kept:,} rows kept ({self.with_context:,} with context"
            f"{images}), {self.cut.count:,} cut, {self.dropped:,} dropped."
        ]
        if self.remark:
            lines.append(f"  {self.remark}")
        if self.cut.count:
            lines.append(f"  {self.tokens_cut:,} context tokens cut: {self.cut}")
        for reason, tally in self.by_reason.items():
            lines.append(f"  {tally.count:,} dropped, {reason}: {tally}")
        return "\n".join(lines)

    def _place(self, origin: str) -> str:
        return origin.removeprefix(f"{self.source}, ")
