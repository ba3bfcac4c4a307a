"""Maps the tower's features to the language model's embeddings."""

from __future__ import annotations

from typing import Any, Literal

import torch
from torch import Tensor, nn
from transformers.activations import ACT2FN

ProjectorKind = Literal["linear", "mlp"]


class Projector(nn.Module):
    """transformers' LLaVA always has two layers. In a linear one, the second does nothing."""

    def __init__(self, first: nn.Linear, activation: str, second: nn.Linear | None) -> None:
        super().__init__()
        self.activation_name = activation
        self.linear_1 = first
        self.activation = ACT2FN[activation]
        self.linear_2 = second or nn.Identity()

    @classmethod
    def random(cls, kind: ProjectorKind, feature_width: int, width: int) -> Projector:
        first = nn.Linear(feature_width, width)
        if kind == "linear":
            return cls(first, "linear", None)
        return cls(first, "gelu", nn.Linear(width, width))

    @classmethod
    def from_llava(cls, stored: Any, activation: str) -> Projector:
        identity = _identity(stored.linear_2.out_features).to(stored.linear_2.weight)
        pairs = zip(stored.linear_2.parameters(), identity.parameters(), strict=False)
        is_linear = activation == "linear" and all(torch.equal(*pair) for pair in pairs)
        return cls(stored.linear_1, activation, None if is_linear else stored.linear_2)

    def fill_llava(self, stored: Any) -> None:
        is_linear = isinstance(self.linear_2, nn.Identity)
        stored.linear_1 = self.linear_1
        stored.linear_2 = _identity(self.linear_1.out_features) if is_linear else self.linear_2

    def forward(self, features: Tensor) -> Tensor:
        return self.linear_2(self.activation(self.linear_1(features)))


def _identity(width: int) -> nn.Linear:
    layer = nn.Linear(width, width, device="meta")
    layer.load_state_dict({"weight": torch.eye(width), "bias": torch.zeros(width)}, assign=True)
    return layer
