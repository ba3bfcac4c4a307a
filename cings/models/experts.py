"""The auxiliary loss that keeps a mixture of experts from favouring a few of them."""

import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


def has_experts(network: nn.Module) -> bool:
    return any(name.endswith(".experts") for name, _ in network.named_modules())


def has_router_loss(decoder: Any) -> bool:
    return has_experts(decoder) and _load_balancing(decoder) is not None


def router_losses(decoder: Any, logits: Sequence[Tensor], lengths: Sequence[int]) -> Tensor:
    """The architecture's own loss, for each row alone, from each layer's logits [T, experts].

    Over a whole micro-batch it would depend on how a step is divided.
    """
    loss, chosen = _load_balancing(decoder), decoder.config.num_experts_per_tok
    rows = zip(*(layer.split(list(lengths)) for layer in logits), strict=True)
    return torch.stack([loss(row, logits[0].shape[-1], chosen) for row in rows])


def _load_balancing(decoder: Any) -> Any:
    return getattr(sys.modules[type(decoder).__module__], "load_balancing_loss_func", None)
