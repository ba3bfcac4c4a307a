"""Measures on held-out rows how near a model is to refusing each, which gives its dial."""

import logging
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import mode

import numpy as np
import torch
from torch import Tensor

from cings.batches.packing import Pack, PackedBatch, TrainingRow
from cings.batches.training_rows import Tokenised
from cings.layout.roles import Role, Tokens
from cings.models.language_model import LanguageModel
from cings.models.refusal_dial import RefusalDial

logger = logging.getLogger("cings")

_MOST_ROWS, _ROWS_FOR_A_FAIR_SETTING = 4000, 60
# A short direction hardly changes the token's embedding, which may be the same weights.
_RIDGE = 0.01
_LEAST_GAIN = 0.1
_ANSWERABLE, _UNANSWERABLE, _OTHER = "answerable", "unanswerable", "other"


@dataclass(frozen=True)
class RefusalRows:
    """A row's name is its kind, and its targets are its last reply. `token` opens a refusal."""

    batches: Sequence[PackedBatch]
    token: int
    most_false_refusals: float

    @classmethod
    def of(
        cls, held_out: Sequence[Tokenised], pack: Pack, most_false_refusals: float
    ) -> "RefusalRows | None":
        """Packs the held-out rows. It warns, and returns None, if they cannot set a dial."""
        rows = []
        for example, (tokens, *_) in held_out[:_MOST_ROWS]:
            kind = _ANSWERABLE if example.answerable else _UNANSWERABLE
            rows.append(_last_reply(kind if example.turns[-1].passages else _OTHER, tokens))
        openings = [_opening(row) for row in rows if row.name == _UNANSWERABLE]
        token = mode(openings) if openings else -1
        answers = [row for row in rows if row.name == _ANSWERABLE]
        usable = sum(_opening(row) != token for row in answers)
        if not (openings and 2 * usable > len(answers)):
            logger.warning(
                "The export will refuse as it has learnt to. --model.false_refusals needs held-out "
                "questions with and without an answer, whose replies start differently."
            )
            return None
        if usable < _ROWS_FOR_A_FAIR_SETTING:
            logger.warning(
                "Only %d held-out questions have an answer, so the rate of false refusals will be "
                "rough. Raise --data.validation_size.",
                usable,
            )
        # An answer that starts as a refusal does would pass for one.
        rows = [row for row in rows if row.name != _ANSWERABLE or _opening(row) != token]
        return cls(pack(rows), token, most_false_refusals)

    def measure(self, model: LanguageModel) -> RefusalDial:
        """The model's dial. It refuses fewer answerable rows if that still refuses the rest."""
        kinds: list[str] = []
        openings, margins = [], []
        others, count = torch.zeros(()), 0  # The Gram matrix of all other hidden states.
        for batch, hidden, margin in self._passes(model):
            is_grounded = torch.tensor([name != _OTHER for name in batch.names])
            rows = batch.target_rows
            decides = (rows.diff(prepend=torch.tensor([-1])) > 0) & is_grounded[rows]
            kinds += [name for name in batch.names if name != _OTHER]
            openings.append(hidden[decides])
            margins.append(margin[decides])
            others = others + hidden[~decides].T @ hidden[~decides]
            count += int((~decides).sum())

        states = torch.cat(openings)
        direction = _direction(states, others / max(1, count))
        shifts = (torch.cat(margins) / (states @ direction).clamp(min=_LEAST_GAIN)).tolist()
        answerable, unanswerable = (
            sorted(shift for shift, own in zip(shifts, kinds, strict=True) if own == kind)
            for kind in (_ANSWERABLE, _UNANSWERABLE)
        )
        needed = bisect_left(answerable, unanswerable[-1]) / len(answerable)
        rate = min(self.most_false_refusals, needed)
        return RefusalDial(rate, self.token, answerable, unanswerable, direction.tolist())

    @torch.no_grad()
    def _passes(self, model: LanguageModel) -> Iterator[tuple[PackedBatch, Tensor, Tensor]]:
        """For each target, the head's input, and how far the refusal is behind the best token."""
        found: list[tuple[Tensor, Tensor]] = []

        def note(_: object, inputs: Sequence[Tensor], output: Tensor) -> None:
            logits = output.flatten(0, -2).to(torch.float32, copy=True)
            own = logits[:, self.token].clone()
            logits[:, self.token] = -torch.inf
            found.append((inputs[0].flatten(0, -2), logits.amax(dim=1) - own))

        was_training = model.training
        with model.eval().causal_lm.get_output_embeddings().register_forward_hook(note):
            for batch in self.batches:
                model(batch.to(model.device))
                hidden, margin = (
                    torch.cat(part).cpu().double() for part in zip(*found, strict=True)
                )
                found.clear()
                yield batch, hidden, margin
        model.train(was_training)


def _direction(openings: Tensor, others: Tensor) -> Tensor:
    """By ridge regression to 1 for the openings, and to 0 for the states with that Gram matrix."""
    gram = openings.T @ openings / len(openings) + others
    ridge = _RIDGE * gram.trace() * torch.eye(len(gram))
    direction = torch.linalg.solve(gram + ridge, openings.mean(dim=0))
    return direction / (openings @ direction).mean()


def _last_reply(name: str, tokens: Tokens) -> TrainingRow:
    is_response = tokens.roles == Role.RESPONSE
    start = np.flatnonzero(is_response[1:] & ~is_response[:-1])[-1] + 1
    return TrainingRow(
        name, tokens.ids, tokens.roles, is_response & (np.arange(len(is_response)) >= start)
    )


def _opening(row: TrainingRow) -> int:
    return int(row.ids[row.loss_mask][0])
