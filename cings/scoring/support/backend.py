"""What the checker asks of whatever reads claims against passages."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple


class Claims(NamedTuple):
    """Sentences of one answer, without their citations."""

    question: str
    passages: tuple[str, ...]
    sentences: tuple[str, ...]


class Verdict(NamedTuple):
    """From 0 to 1, with the index of the passage that bears most on the claim."""

    support: float
    passage: int | None


class Backend(ABC):
    @abstractmethod
    def verdicts(self, answers: Sequence[Claims], device: str | None) -> list[list[Verdict] | str]:
        """For each answer a verdict on each sentence, or else why it cannot be checked."""
