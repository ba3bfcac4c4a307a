"""What every reader is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

from cings.examples import Dropped, Example
from cings.records.record import Record

SelfRagFilter = Literal["relevant", "all_relevant", "supported", "none"]


@dataclass(frozen=True)
class Reader(ABC):
    need_answers: bool = True
    selfrag_filter: SelfRagFilter = "relevant"
    takes_pictures: bool = False

    columns: ClassVar[tuple[str, ...]]
    ids_may_repeat: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def recognises(cls, record: Record) -> bool:
        """Whether a source that starts with this row is in this format."""

    @abstractmethod
    def read(self, record: Record) -> Iterator[Example | Dropped]: ...
