"""Accounts for every row: kept, cut or dropped."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from cings.errors import CingsError, abridged
from cings.examples import Dropped, Example
from cings.layout.roles import Tokens


@dataclass
class Census:
    source: str
    columns: tuple[str, ...] = ()
    kept: int = 0
    with_context: int = 0
    dropped: list[Dropped] = field(default_factory=list)
    cut: list[str] = field(default_factory=list)
    tokens_cut: int = 0

    def admit(
        self, examples: Sequence[Example], encoded: Iterable[Tokens | None], limit: int
    ) -> list[tuple[Example, Tokens]]:
        """Count the examples, and return those that fit the limit, with their tokens."""
        fitting = []
        for example, tokens in zip(examples, encoded, strict=True):
            if tokens is None:
                reason = f"too long for {limit:,} tokens (--data.max_length), even with context cut"
                self.dropped.append(Dropped(example.origin, reason))
                continue
            fitting.append((example, tokens))
            self.kept += 1
            self.with_context += example.has_context
            if tokens.removed:
                self.cut.append(example.origin)
                self.tokens_cut += tokens.removed
        if not fitting:
            raise CingsError(f"Nothing is left to work on. {self}")
        return fitting

    def __str__(self) -> str:
        lines = [
            f"{self.source}: {self.kept:,} rows kept ({self.with_context:,} with context), "
            f"{len(self.cut):,} cut, {len(self.dropped):,} dropped."
        ]
        if self.cut:
            lines.append(f"  {self.tokens_cut:,} context tokens cut: {self._places(self.cut)}")
        by_reason = defaultdict(list)
        for row in self.dropped:
            by_reason[row.reason].append(row.origin)
        for reason, origins in by_reason.items():
            lines.append(f"  {len(origins):,} dropped, {reason}: {self._places(origins)}")
        return "\n".join(lines)

    def _places(self, origins: Sequence[str]) -> str:
        return abridged([origin.removeprefix(f"{self.source}, ") for origin in origins])
