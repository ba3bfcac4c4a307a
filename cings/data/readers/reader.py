"""What every reader is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from cings.data.examples import Dropped, Example
from cings.data.records.record import Record


@dataclass(frozen=True)
class Reader(ABC):
    """A subclass's further fields are its own options, which `DataSource.options` fills by name."""

    path: str
    splits: Sequence[str]
    need_answers: bool
    takes_images: bool

    columns: ClassVar[tuple[str, ...]]
    ids_may_repeat: ClassVar[bool] = False

    @property
    def remark(self) -> str:
        """What to say beside the count of rows."""
        return ""

    @classmethod
    @abstractmethod
    def recognises(cls, record: Record) -> bool:
        """Whether a source that starts with this row is in this format."""

    @abstractmethod
    def read(self, record: Record) -> Iterator[Example | Dropped]: ...
