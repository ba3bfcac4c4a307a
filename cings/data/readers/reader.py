"""What every reader is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from cings.data.examples import Dropped, Example
from cings.data.readers.knowledge_source import KnowledgeSource
from cings.data.records.record import Record

SelfRagFilter = Literal[
    "relevant",
    "all_relevant",
    "no_contradiction",
    "single",
    "single_no_contradiction",
    "supported",
    "none",
]
KiltGold = Literal["longest", "all"]


@dataclass(frozen=True)
class KiltOptions:
    """Where to find what KILT's rows lack. Without `knowledge`, they get no passages."""

    knowledge: KnowledgeSource | None = None
    gold: KiltGold = "longest"
    trivia_questions: str | None = None


@dataclass(frozen=True)
class Reader(ABC):
    path: str
    splits: Sequence[str]
    need_answers: bool
    takes_images: bool
    selfrag_filter: SelfRagFilter
    keeps_reflections: bool
    kilt: KiltOptions
    embedded: Path | None  # where to put images that are stored within rows, if they are needed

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
