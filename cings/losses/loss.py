"""What every loss is, and the plainest one.

Shapes: S targets in a micro-batch, and V tokens in the vocabulary.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol

from torch import Tensor

from cings.batches.packing import PackedBatch, TrainingStep
from cings.layout.roles import Role

PerToken = Callable[[Tensor, Tensor], Tensor]  # from logits [S, V] and targets [S] to [S, ...]


class Model(Protocol):
    def __call__(self, batch: PackedBatch, per_token: PerToken = ...) -> Tensor:
        """`per_token` of each target, which by default is its cross-entropy.

        The packed path gives it a chunk of the targets at a time, to keep few logits in memory.
        """


@dataclass
class Loss(ABC):
    """A step's loss is the sum of all its micro-batches' terms, over `divisor`.

    A subclass's fields are its options.
    """

    extra_roles: ClassVar[tuple[Role, ...]] = ()  # targets beyond those of --data.objective
    takes_pairs: ClassVar[bool] = False  # Rows 2i and 2i + 1 are then the chosen and the rejected.
    allows_dropout: ClassVar[bool] = True

    @abstractmethod
    def __call__(self, model: Model, batch: PackedBatch) -> Tensor:
        """The micro-batch's terms. It may have no targets, and must still go through the model."""

    def divisor(self, step: TrainingStep) -> float:
        """Of the whole step on all ranks, so that how it is divided changes nothing."""
        return step.supervised_tokens

    def report(self, name: str, terms: Tensor) -> None:
        """Log `train/<name>`, summed and divided as the loss is. Every rank must report it."""
        self.reported[name] = self.reported.get(name, 0) + terms.detach().sum()

    @cached_property
    def reported(self) -> dict[str, Tensor]:
        return {}

    def measure_start(self, model: Model, batches: Iterable[PackedBatch]) -> dict[str, Any]:
        """Anything to note of the untrained model, from this rank's share of one epoch."""
        return {}

    def begin(self, measured: Mapping[str, Any]) -> None:  # noqa: B027
        """Gets what all ranks measured, from now or from the checkpoint that a run resumes."""


class CrossEntropy(Loss):
    def __call__(self, model: Model, batch: PackedBatch) -> Tensor:
        return model(batch)
