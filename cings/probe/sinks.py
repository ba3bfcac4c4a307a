"""Attention sinks: positions that draw much attention from any token, whatever it is about."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cings.layout.roles import Role

_QUERIES, _FEWEST_QUERIES = 32, 8
_LEAST_SHARE = 0.02
_LEAST_TIMES_EVEN = 3  # In a short prompt, even attention would pass the first test.


def query_count(roles: NDArray[np.uint8]) -> int:
    """How many of a prompt's last tokens are consulted. An image cannot be run in two parts."""
    after_image = int(np.cumprod(roles[::-1] != Role.IMAGE).sum())
    return max(min(_QUERIES, len(roles) // 2, after_image - 1), 0)


def sinks_in(weights: Tensor) -> Tensor:
    """For each position, from the attention `weights` [queries, T] of consecutive tokens.

    The median ignores a token's neighbours and what it looks up, since those differ between tokens.
    """
    if len(weights) < _FEWEST_QUERIES:  # So few would share their neighbours.
        return torch.zeros(weights.shape[1], dtype=torch.bool)
    even = 1 / weights.shape[1]
    return weights.median(dim=0).values >= max(_LEAST_SHARE, _LEAST_TIMES_EVEN * even)
