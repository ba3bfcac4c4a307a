"""The GPU's variable-length kernel in plain operations, to run the code around it on a CPU."""

from contextlib import contextmanager
from unittest import mock

import torch


def _weights(query, key, bounds, scale, left):
    """[H, Q, T], for query [Q, H, D] and key [T, K, D]. A row's queries are its last tokens."""
    blocks = []
    for queries, keys in zip(*(each.diff().tolist() for each in bounds), strict=True):
        block = torch.ones(queries, keys).tril(keys - queries)
        blocks.append(block if left < 0 else block.triu(keys - queries - left))
    scores = _by_head(query, query) @ _by_head(key, query).mT * (scale or key.shape[-1] ** -0.5)
    return scores.masked_fill(torch.block_diag(*blocks) == 0, -torch.inf).softmax(-1)


def _by_head(states, query):
    return states.float().transpose(0, 1).repeat_interleave(query.shape[1] // states.shape[1], 0)


def _forward(query, key, value, *rest, scale=None, window_size_left=-1, **more):
    bounds = rest[:2]
    for states, ends, longest in zip((query, key), bounds, rest[2:4], strict=True):
        assert ends.diff().max() <= longest and ends[-1] == len(states)
    output = _weights(query, key, bounds, scale, window_size_left) @ _by_head(value, query)
    unused = [torch.empty(0) for _ in range(3)]
    output = output.transpose(0, 1).to(query.dtype).contiguous()
    return output, torch.zeros(query.shape[1], len(query)), *unused


def _backward(gradient, query, key, value, _, lse, *rest, scale=None, **more):
    weights = _weights(query, key, rest[:2], scale, more["window_size_left"])
    gradient = _by_head(gradient, query)
    of_weights = gradient @ _by_head(value, query).mT
    of_scores = weights * (of_weights - (of_weights * weights).sum(-1, keepdim=True))
    of_scores = of_scores * (scale or key.shape[-1] ** -0.5)
    parts = (
        (of_scores @ _by_head(key, query), query),
        (of_scores.mT @ _by_head(query, query), key),
        (weights.mT @ gradient, value),
    )
    summed = (part.unflatten(0, (like.shape[1], -1)).sum(1) for part, like in parts)
    return tuple(part.transpose(0, 1).to(query.dtype).contiguous() for part in summed)


@contextmanager
def flash_kernel_on_the_cpu():
    """It takes fp32 too, so that results can be compared closely."""
    with (
        torch.library._scoped_library("aten", "IMPL") as library,
        mock.patch("cings.models.within_rows.has_flash_kernel", lambda device: True),
        mock.patch(
            "cings.models.within_rows._suits_flash_kernel", lambda _, layer: layer.has_kernel
        ),
    ):
        library.impl("_flash_attention_forward", _forward, "CPU")
        library.impl("_flash_attention_backward", _backward, "CPU")
        yield
