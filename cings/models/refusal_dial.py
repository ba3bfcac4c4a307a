"""How readily a model refuses, as a shift of one row of its head, which holds behind any server.

Greedy decoding refuses when the refusal's first token has the highest logit. Most heads have no
bias to raise or lower that with. So the token's row moves along a `direction` whose product with
the hidden state is about 1 where a reply to passages starts, and about 0 elsewhere.
"""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from cings.runtime.storage import read_versioned, write_json

DIAL_FILE = "refusals.json"
NO_DIAL = (
    "--false_refusals needs the export of a run that set --model.false_refusals, as "
    "configs/text_rag.yaml does, and that held out questions with and without an answer."
)
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class RefusalDial:
    """`answerable` and `unanswerable` have, sorted, the shift above which each row is refused."""

    false_refusals: float
    token: int
    answerable: list[float]
    unanswerable: list[float]
    direction: list[float]

    @classmethod
    def read(cls, path: Path) -> "RefusalDial":
        return read_versioned(path, _FORMAT_VERSION, cls)

    def write(self, folder: Path) -> None:
        write_json(folder / DIAL_FILE, {"format_version": _FORMAT_VERSION, **asdict(self)})

    @property
    def shift(self) -> float:
        """Halfway between the first answerable row that must be answered and the row below it."""
        first = self.answerable[int(round(self.false_refusals * len(self.answerable), 6))]
        below = (one for one in (*self.answerable, *self.unanswerable) if one < first)
        return (first + max(below, default=first - 1)) / 2

    @torch.no_grad()
    def shift_head(self, network: Any, shift: float) -> None:
        row = network.get_output_embeddings().weight[self.token]
        row.copy_(row + shift * torch.tensor(self.direction, device=row.device))

    @contextmanager
    def applied_to(self, network: Any) -> Iterator[None]:
        row = network.get_output_embeddings().weight.detach()[self.token]
        before = row.clone()
        self.shift_head(network, self.shift)
        try:
            yield
        finally:
            row.copy_(before)

    def __str__(self) -> str:
        wrong, right = (
            f"{bisect_left(rows, self.shift) / len(rows):.1%} of the {len(rows):,}"
            for rows in (self.answerable, self.unanswerable)
        )
        return (
            f"It is set to refuse {wrong} held-out questions that have an answer, and then "
            f"refuses {right} that have none."
        )
