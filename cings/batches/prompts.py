"""Prompts, and the batches in which they are answered."""

from __future__ import annotations

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch

from cings.batches.packing import PackedBatch
from cings.data.examples import Example, Passage
from cings.data.images import LazyImage
from cings.data.predictions import MatchRule
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.layout.roles import Role, Tokens
from cings.runtime.distributed import Rank

# A batch's answers are saved together, and these rows and prompt tokens take about a minute.
USUAL_BATCH_SIZE, _TOKENS_ON_A_CPU = 32, 2**14
_ROWS_ON_A_GPU, _TOKENS_ON_A_GPU = 2**13, 2**22


@dataclass(frozen=True)
class Prompt:
    example: Example
    tokens: Tokens
    image: LazyImage | None = None
    number: int = 0  # its place in its dataset

    def passages_seen(self, chat_tokenizer: ChatTokenizer) -> tuple[Passage, ...]:
        """The last turn's passages, without what was cut to make the prompt fit."""
        passages = self.example.turns[-1].passages
        if not (passages and self.tokens.removed):
            return passages
        texts = chat_tokenizer.passages_in(self.tokens)
        *whole, last = passages[: len(texts)]
        if texts[-1] == str(last):  # Only whole passages have gone.
            return (*whole, last)
        return (*whole, replace(last, text=texts[-1], title=""))


class Limits(NamedTuple):
    """The most tokens in an answer and in a prompt, and the most prompts in a batch.

    Without the last, the device decides.
    """

    answer: int
    prompt: int
    batch: int | None


@dataclass(frozen=True)
class EvaluationBatch:
    """Prompts to answer and, in validation, rows with their responses, for the loss."""

    prompts: tuple[Prompt, ...]
    limits: Limits
    micro_batches: tuple[PackedBatch, ...] = ()
    dataset: str = ""
    pool: tuple[Prompt, ...] = ()  # all the prompts of its dataset
    rule: MatchRule = "strict"

    def to(self, device: torch.device) -> EvaluationBatch:
        return replace(self, micro_batches=tuple(batch.to(device) for batch in self.micro_batches))


@dataclass(frozen=True)
class EvaluationSet:
    """All the prompts of one dataset, and how many of its rows could not be asked.

    `facts` are for its entry in `metrics.json`.
    """

    name: str
    prompts: tuple[Prompt, ...]
    limits: Limits
    dropped_rows: int
    facts: Mapping[str, Any] = field(default_factory=dict)
    rule: MatchRule = "strict"  # by which its answers are matched, unless the user names one

    def batches(self, gpus: int = 0) -> Iterator[EvaluationBatch]:
        """A GPU by default gets more rows than it has room for, to refill itself from."""
        rows = self.limits.batch
        is_dealt = gpus and not rows
        for group in _dealt(self.prompts, gpus) if is_dealt else by_length(self.prompts, rows):
            prompts = tuple(self.prompts[n] for n in group)
            yield EvaluationBatch(prompts, self.limits, (), self.name, self.prompts, self.rule)

    @cached_property  # It reads every image.
    def digest(self) -> str:
        def parts(prompt: Prompt) -> Iterator[bytes]:
            example = prompt.example
            yield repr((example.id, example.answers, example.original_answers)).encode()
            yield prompt.tokens.ids.tobytes()
            yield prompt.image.digest.encode() if prompt.image else b""
            yield from (repr(reading).encode() for reading in example.disambiguations)
            yield repr(example.gold).encode() if example.gold else b""
            yield b"" if example.answerable else b"unanswerable"

        return _digest(part for prompt in self.prompts for part in parts(prompt))

    @cached_property
    def uncut_digest(self) -> str:
        """A digest of the rows before any cut, for decoders that build their own prompts."""
        return _digest(repr(prompt.example.turns).encode() for prompt in self.prompts)

    @cached_property
    def system_digest(self) -> str:
        return _digest(repr(prompt.example.system).encode() for prompt in self.prompts)


class EvaluationBatches:
    """This rank's batches. Empty ones even out the count, so that no row is asked twice."""

    def __init__(self, batches: Sequence[EvaluationBatch], rank: Rank) -> None:
        own = list(batches[rank.index :: rank.total])
        count = max(1, math.ceil(len(batches) / rank.total))
        self._batches = own + [EvaluationBatch((), Limits(1, 1, 1))] * (count - len(own))

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[EvaluationBatch]:
        return iter(self._batches)


def by_length(prompts: Sequence[Prompt], max_rows: int | None) -> list[list[int]]:
    """Batches of indices of prompts. Those that share a prefix share a batch if they fit in one."""
    groups: list[list[int]] = []
    room = 0
    for bundle in bundles(prompts):
        longest = len(prompts[bundle[0]].tokens.ids)
        room = room if len(bundle) <= room else 0
        for index in bundle:
            if not room:
                groups.append([])
                room = max_rows or rows_on_a_cpu(longest)
            groups[-1].append(index)
            room -= 1
    return groups


def bundles(prompts: Sequence[Prompt]) -> list[list[int]]:
    """Indices of prompts that share an image, or all up to the end of their context.

    The longest come first, so that lack of memory shows at once.
    """
    sharing = defaultdict(list)
    for index in sorted(range(len(prompts)), key=lambda index: -len(prompts[index].tokens.ids)):
        ids, roles, _ = prompts[index].tokens
        prefix = ids[: np.flatnonzero(roles == Role.CONTEXT).max(initial=0)].tobytes()
        sharing[prompts[index].example.image or prefix or index].append(index)
    return list(sharing.values())


def rows_on_a_cpu(longest: int) -> int:
    """How many rows of that length a CPU answers at once. More would be no faster."""
    return max(1, min(USUAL_BATCH_SIZE, _TOKENS_ON_A_CPU // max(1, longest)))


def _dealt(prompts: Sequence[Prompt], gpus: int) -> list[list[int]]:
    """Equally many batches for each GPU, which all get long and short prompts alike."""
    tokens = sum(len(prompt.tokens.ids) for prompt in prompts)
    count = gpus * math.ceil(max(len(prompts) / _ROWS_ON_A_GPU, tokens / _TOKENS_ON_A_GPU) / gpus)
    ordered = bundles(prompts)
    return [list(chain(*ordered[first::count])) for first in range(min(count, len(ordered)))]


def _digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:16]
