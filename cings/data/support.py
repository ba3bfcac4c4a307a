"""What the support checker has found in an answer, as a row of `predictions.jsonl` keeps it."""

from __future__ import annotations

from dataclasses import asdict, dataclass, fields
from typing import Any

from cings.data.records.record import Record


@dataclass(frozen=True)
class Sentence:
    """`passage` counts from 0. A sentence that makes no `claim` has full support without one."""

    start: int
    end: int
    support: float | None
    passage: int | None
    claim: bool = True


@dataclass(frozen=True)
class Support:
    """If the answer is `unchecked`, that says why, and it has no `support`."""

    checker: str
    support: float | None
    supported: bool | None
    sentences: tuple[Sentence, ...]
    unchecked: str = ""
    citation_recall: float | None = None
    citation_precision: float | None = None

    @property
    def has_claims(self) -> bool:
        return self.support is not None and any(one.claim for one in self.sentences)

    def as_json(self) -> dict[str, Any]:
        row = asdict(self)
        rare = ("unchecked", "citation_recall", "citation_precision")
        return {name: row[name] for name in row if name not in rare or row[name] not in ("", None)}

    @classmethod
    def from_record(cls, record: Record) -> Support | None:
        """Another program's columns of these names stay unread."""
        if not {"checker", "support", "supported", "sentences"} <= record.fields.keys():
            return None
        stored = {one.name: record.take(one.name)[1] for one in fields(cls) if record.has(one.name)}
        try:
            sentences = tuple(Sentence(**one) for one in stored.pop("sentences") or ())
            found = cls(**stored, sentences=sentences)
            shares = (found.support, found.citation_recall, found.citation_precision)
            if all(0 <= (share or 0) <= 1 for share in shares):
                return found
        except TypeError:
            pass
        raise record.error("what the support checker found is damaged")
