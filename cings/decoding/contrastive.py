"""CAD and AdaCAD: amplify what the context changes in the model's logits."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor

from cings.batches.prompts import Prompt
from cings.data.predictions import Prediction
from cings.decoding.generator import Decoder, Generator
from cings.errors import require_at_least


class _Contrastive(Decoder):
    """Decodes from (1 + alpha) * informed - alpha * uninformed logits.

    A row with context has a twin without it, in the same batch and cache. Both take each token.
    """

    @abstractmethod
    def weight(self, informed: Tensor, uninformed: Tensor) -> Tensor:
        """Each row's alpha [B], from its two sets of logits [B, V]."""

    def __call__(self, generator: Generator, prompts: Sequence[Prompt]) -> list[Prediction]:
        twinned = [n for n, row in enumerate(prompts) if row.example.has_context or row.image]
        twins = [generator.without_context(prompts[n]) for n in twinned]
        twin_of = {row: len(prompts) + n for n, row in enumerate(twinned)}
        weights: dict[int, list[float]] = {row: [] for row in twinned}

        def choose(rows: list[int], logits: Tensor) -> Tensor:
            tokens = logits.argmax(dim=-1)
            slot = {row: n for n, row in enumerate(rows)}
            if paired := [row for row in rows if row in twin_of]:
                own, other = [slot[row] for row in paired], [slot[twin_of[row]] for row in paired]
                informed, uninformed = logits[own], logits[other]
                alpha = self.weight(informed, uninformed)
                contrast = informed + alpha[:, None] * (informed - uninformed)
                tokens[own] = tokens[other] = contrast.argmax(dim=-1)
                for row, value in zip(paired, alpha.tolist(), strict=True):
                    weights[row].append(value)
            return tokens

        answers = generator.together([*prompts, *twins], choose)
        notes = {row: {"mean_alpha": round(fmean(used), 4)} for row, used in weights.items()}
        return [
            generator.prediction(prompt, answers[row], **notes.get(row, {}))
            for row, prompt in enumerate(prompts)
        ]


@dataclass(frozen=True)
class Cad(_Contrastive):
    alpha: float = 1.0

    def __post_init__(self) -> None:
        require_at_least(0, "CAD's alpha", self.alpha)

    def weight(self, informed: Tensor, uninformed: Tensor) -> Tensor:
        return torch.full_like(informed[:, 0], self.alpha)


@dataclass(frozen=True)
class AdaCad(_Contrastive):
    """Alpha is the Jensen-Shannon divergence in nats, per row and step, and at least `floor`."""

    floor: float = 0.0

    def __post_init__(self) -> None:
        require_at_least(0, "AdaCAD's floor", self.floor)

    def weight(self, informed: Tensor, uninformed: Tensor) -> Tensor:
        both = torch.stack([informed, uninformed]).softmax(dim=-1)
        divergence = _entropy(both.mean(dim=0)) - _entropy(both).mean(dim=0)
        return divergence.clamp(min=self.floor)


def _entropy(probabilities: Tensor) -> Tensor:
    return torch.special.entr(probabilities).sum(dim=-1)
