"""What passes from a DataModule to a LightningModule."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cings.data.examples import Example
from cings.data.images import LazyImage
from cings.layout.roles import Tokens


class TrainingRow(NamedTuple):
    """One conversation or, split at `rejected_at`, a pair that must share a forward pass."""

    name: str
    ids: NDArray[np.int32]
    loss_mask: NDArray[np.bool_]
    image: LazyImage | None = None
    rejected_at: int = 0

    @property
    def lengths(self) -> tuple[int, ...]:
        rest = len(self.ids) - self.rejected_at
        return (self.rejected_at, rest) if self.rejected_at else (rest,)

    @property
    def preferred(self) -> TrainingRow:
        """The first conversation alone."""
        end = self.lengths[0]
        return self._replace(ids=self.ids[:end], loss_mask=self.loss_mask[:end], rejected_at=0)

    @classmethod
    def filler(cls, token: int) -> TrainingRow:
        """The least row with which a process can join in a pass. It carries no loss."""
        return cls("filler", np.array([token], np.int32), np.zeros(1, bool))


@dataclass(frozen=True)
class PackedBatch:
    """Rows laid end to end without padding: T tokens in all, S of them supervised."""

    names: tuple[str, ...]
    lengths: tuple[int, ...]
    input_ids: Tensor  # [T]
    position_ids: Tensor  # [T], restarting with each row
    predict_at: Tensor  # [S], the positions whose next token carries loss
    images: tuple[LazyImage, ...]  # of the rows that have one, in order
    pairs: tuple[str, ...]  # a digest of each pair; its two conversations are rows 2i and 2i + 1

    @classmethod
    def of(cls, rows: Sequence[TrainingRow]) -> PackedBatch:
        lengths = tuple(length for row in rows for length in row.lengths)
        positions = np.concatenate([np.arange(length) for length in lengths])
        supervised = np.concatenate([row.loss_mask for row in rows]) & (positions > 0)
        return cls(
            names=tuple(row.name for row in rows for _ in row.lengths),
            lengths=lengths,
            input_ids=torch.from_numpy(np.concatenate([row.ids for row in rows])).long(),
            position_ids=torch.from_numpy(positions),
            predict_at=torch.from_numpy(np.flatnonzero(supervised) - 1),
            images=tuple(row.image for row in rows if row.image),
            pairs=tuple(_digest([row.ids.tobytes()]) for row in rows if row.rejected_at),
        )

    @property
    def targets(self) -> Tensor:
        return self.input_ids[self.predict_at + 1]

    @property
    def target_rows(self) -> Tensor:
        """The row of each supervised token, [S]."""
        return ((self.position_ids == 0).cumsum(0) - 1)[self.predict_at]

    def to(self, device: torch.device) -> PackedBatch:
        return replace(
            self,
            input_ids=self.input_ids.to(device),
            position_ids=self.position_ids.to(device),
            predict_at=self.predict_at.to(device),
        )

    def names_where(self, flagged: Tensor) -> list[str]:
        """The rows that own any of the flagged supervised tokens ([S], bool)."""
        return list(dict.fromkeys(self.names[row] for row in self.target_rows[flagged].tolist()))


@dataclass(frozen=True)
class TrainingStep:
    """This process's share of one optimizer step. The names and counts cover all processes."""

    micro_batches: tuple[PackedBatch, ...]
    dropout_seed: int
    names: tuple[str, ...]
    tokens: int
    supervised_tokens: int

    def to(self, device: torch.device) -> TrainingStep:
        return replace(self, micro_batches=tuple(batch.to(device) for batch in self.micro_batches))


@dataclass(frozen=True)
class TrainingSet:
    """One epoch in figures. `pass_tokens` is about the most that a forward pass will hold.

    `digest` is equal only for steps that learn the same from the same rows, however divided.
    """

    rows: int
    tokens: int
    supervised_tokens: int
    pass_tokens: int
    longest_row: int
    digest: str


@dataclass(frozen=True)
class Prompt:
    example: Example
    tokens: Tokens
    image: LazyImage | None = None
    number: int = 0  # its place in its dataset

    @property
    def picture(self) -> LazyImage | None:
        """The released name of `image`."""
        return self.image


class Limits(NamedTuple):
    """The most tokens in an answer and in a prompt, and the most prompts in a batch."""

    answer: int
    prompt: int
    batch: int


@dataclass(frozen=True)
class EvaluationBatch:
    """Prompts to answer and, in validation, the same rows with their responses, for the loss."""

    prompts: tuple[Prompt, ...]
    limits: Limits
    micro_batches: tuple[PackedBatch, ...] = ()
    dataset: str = ""
    pool: tuple[Prompt, ...] = ()  # all the prompts of its dataset

    def to(self, device: torch.device) -> EvaluationBatch:
        return replace(self, micro_batches=tuple(batch.to(device) for batch in self.micro_batches))


@dataclass(frozen=True)
class EvaluationSet:
    """All the prompts of one dataset, and how many of its rows could not be asked."""

    name: str
    prompts: tuple[Prompt, ...]
    limits: Limits
    dropped_rows: int

    @property
    def digest(self) -> str:
        def parts(prompt: Prompt) -> Iterator[bytes]:
            example = prompt.example
            yield repr((example.id, example.answers, example.original_answers)).encode()
            yield prompt.tokens.ids.tobytes()
            yield prompt.image.digest.encode() if prompt.image else b""
            yield from (repr(reading).encode() for reading in example.disambiguations)
            yield repr(example.gold).encode() if example.gold else b""

        return _digest(part for prompt in self.prompts for part in parts(prompt))

    @property
    def uncut_digest(self) -> str:
        """For decoders that build their own prompts, and so see the passages that were cut."""
        return _digest(repr(prompt.example.turns).encode() for prompt in self.prompts)


def _digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:16]
