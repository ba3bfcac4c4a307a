"""Half-precision copies of fp32 weights, cast once for many passes. Autocast would cast in each."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn


class WorkingCopies:
    """Of the fp32 weights in `parts`: all, or just those of linear layers, as under autocast.

    They are out of date as soon as the weights change. Where memory is short they are not `kept`,
    and each use casts its own.
    """

    def __init__(
        self, parts: Iterable[nn.Module], dtype: torch.dtype, only_linear: bool, kept: bool
    ) -> None:
        self._dtype = dtype
        self._places = {part: _weights_in(part, only_linear) for part in parts}
        weights = {one: None for places in self._places.values() for *_, one in places if kept}
        self._copies = {weight: torch.empty_like(weight, dtype=dtype) for weight in weights}
        if weights:
            torch._foreach_copy_(list(self._copies.values()), [one.detach() for one in weights])

    @contextmanager
    def used_by(self, part: nn.Module) -> Iterator[None]:
        """Its layers compute with the copies, and their gradients reach the weights in fp32.

        A plain attribute hides the parameter of its name, which the optimizer and DDP still see.
        """
        places = self._places.get(part, ())
        copies = [self._copy_of(weight) for *_, weight in places]  # Memory may run out here.
        for (layer, name, _), copy in zip(places, copies, strict=True):
            torch._dynamo.mark_static(copy)  # as a parameter's shape is
            vars(layer)[name] = copy
        try:
            yield
        finally:
            for layer, name, _ in places:
                del vars(layer)[name]

    def _copy_of(self, weight: nn.Parameter) -> Tensor:
        if not self._copies:
            return weight.to(self._dtype)
        trains = weight.requires_grad and torch.is_grad_enabled()
        return _CopyOf.apply(weight, self._copies[weight]) if trains else self._copies[weight]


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
