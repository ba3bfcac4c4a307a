"""Half-precision copies of fp32 weights, cast once for many passes. Autocast would cast in each."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn


class WorkingCopies:
    """Of the fp32 weights in `parts`: all, or just those of linear layers, as under autocast.

    They are out of date as soon as the weights change.
    """

    def __init__(self, parts: Iterable[nn.Module], dtype: torch.dtype, only_linear: bool) -> None:
        self._places = {part: _weights_in(part, only_linear) for part in parts}
        weights = {weight: None for places in self._places.values() for *_, weight in places}
        self._copies = {weight: torch.empty_like(weight, dtype=dtype) for weight in weights}
        if weights:
            torch._foreach_copy_(list(self._copies.values()), [one.detach() for one in weights])

    @contextmanager
    def used_by(self, part: nn.Module) -> Iterator[None]:
        """Its layers compute with the copies, and their gradients reach the weights in fp32.

        A plain attribute hides the parameter of its name, which the optimizer and DDP still see.
        """
        places = self._places.get(part, ())
        for layer, name, weight in places:
            copy, trains = self._copies[weight], weight.requires_grad and torch.is_grad_enabled()
            vars(layer)[name] = _CopyOf.apply(weight, copy) if trains else copy
            torch._dynamo.mark_static(vars(layer)[name])  # as a parameter's shape is
        try:
            yield
        finally:
            for layer, name, _ in places:
                del vars(layer)[name]


class _CopyOf(torch.autograd.Function):
    """It is applied anew in each pass, so that a gradient moves on as soon as it is complete."""

    @staticmethod
    def forward(context: Any, weight: Tensor, copy: Tensor) -> Tensor:
        return copy.detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient, None


def _weights_in(part: nn.Module, only_linear: bool) -> list[tuple[nn.Module, str, nn.Parameter]]:
    return [
        (layer, name, weight)
        for layer in part.modules()
        if isinstance(layer, nn.Linear) or not only_linear
        for name, weight in layer.named_parameters(recurse=False)
        if weight.dtype == torch.float32
    ]
