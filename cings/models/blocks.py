"""Other ways to run a transformer block, which change its cost and not its result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint


def train_compiled(block: nn.Module) -> None:
    """One set of kernels serves every block and every length."""
    _train_through(block, torch.compile(block.forward, dynamic=True))


def train_recomputed(block: nn.Module) -> None:
    """Comes after `train_compiled`: the other way round, nothing would be compiled."""
    _train_through(block, partial(checkpoint, block.forward, use_reentrant=False))


def _train_through(block: nn.Module, changed: Callable[..., Any]) -> None:
    plain = block.forward

    def forward(*args: Any, **kwargs: Any) -> Any:
        return (changed if torch.is_grad_enabled() else plain)(*args, **kwargs)

    block.forward = forward


@contextmanager
def feed_forward_only_at(block: nn.Module, positions: Tensor) -> Iterator[None]:
    """The MLP, most of a block's work, skips other positions, so the output is wrong at those."""
    lengths = []

    def narrow(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        lengths.append(inputs[0].shape[1])
        return inputs[0].index_select(1, positions)

    def widen(_: nn.Module, inputs: object, output: Tensor) -> Tensor:
        return output.new_zeros(1, lengths.pop(), output.shape[2]).index_copy(1, positions, output)

    mlp = block.get_submodule("mlp")
    with mlp.register_forward_pre_hook(narrow), mlp.register_forward_hook(widen):
        yield


@contextmanager
def head_only_at(head: nn.Module, rows: Tensor, columns: Tensor) -> Iterator[None]:
    """The logits are then [1, S, V], after whatever else the architecture does to them."""
    with head.register_forward_pre_hook(lambda _, inputs: inputs[0][rows, columns][None]):
        yield
