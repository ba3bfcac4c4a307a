"""Accounts for every row: kept, cut or dropped."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from cings.data.examples import Dropped, Example
from cings.errors import CingsError, abridged
from cings.layout.roles import Tokens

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

    def admits(self, example: Example, tokens: Tokens | None, limit: int) -> bool:
        """Count the example, and say whether it fits the limit."""
        if tokens is None:
            reason = f"too long for {limit:,} tokens (--data.max_length), even with context cut"
            self.drop(Dropped(example.origin, reason))
            return False
        self.kept += 1
        self.with_context += example.has_context
        self.with_image += bool(example.image)
        if tokens.removed:
            self.cut.add(self._place(example.origin))
            self.tokens_cut += tokens.removed
        return True

    def fitting(
        self, examples: Sequence[Example], encoded: Iterable[Tokens | None], limit: int
    ) -> list[tuple[Example, Tokens]]:
        rows = zip(examples, encoded, strict=True)
        kept = [(row, tokens) for row, tokens in rows if self.admits(row, tokens, limit) and tokens]
        self.require_rows()
        return kept

    def keep_all(self, examples: Sequence[Example]) -> None:
        """For a command that has no token limit to meet."""
        self.kept, self.with_context = len(examples), sum(row.has_context for row in examples)
        self.require_rows()

    def require_rows(self) -> None:
        if not self.kept:
            raise CingsError(f"Nothing is left to work on. {self}")

    def warn_of_missed_column(self, name: str) -> None:
        logger.warning(
            "No row has %s. If it is in one of the columns %s, say which with "
            "--data.columns '{%s: NAME}'.",
            "an image" if name == "image" else name,
            ", ".join(self.columns),
            name,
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
