"""Sums an answer's attention over the parts of its prompt."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import one_hot

from cings.layout.roles import CONTEXT, OTHER, RESPONSE, SEGMENTS, SINK, Role


def segments_of(roles: NDArray[np.uint8], answer_tokens: int, sink_tokens: int) -> Tensor:
    """For each position that an answer's tokens can see. Earlier turns' replies are `other`."""
    prompt = np.where(np.isin(roles, [Role.CONTEXT, Role.IMAGE]), CONTEXT, OTHER)
    prompt[:sink_tokens] = SINK
    return torch.tensor([*prompt, *[RESPONSE] * (answer_tokens - 1)])


class AttentionTally:
    """Takes one layer's weights at a time. `layers` and `heads` are those that are averaged."""

    def __init__(self, segments: Tensor, layers: Sequence[int], heads: Sequence[int]) -> None:
        self._membership = one_hot(segments, len(SEGMENTS)).float()
        self._segments, self._layers, self._heads = segments, layers, list(heads)
        self._by_head: list[Tensor] = []  # for each layer, [H, segments]
        self.weights = torch.zeros(())  # [A, T]

    def add(self, layer: int, weights: Tensor) -> None:
        self._by_head.append(self._sums(weights.mean(dim=1).cpu()))
        if layer in self._layers:
            self.weights = self.weights + weights[self._heads].mean(dim=0).cpu() / len(self._layers)

    def findings(self) -> dict[str, Any]:
        mass, by_head = self._sums(self.weights), torch.stack(self._by_head)
        with_sinks = mass[:, :SINK] + one_hot(torch.tensor(OTHER), SINK) * mass[:, SINK:]
        strongest = self.weights.masked_fill(self._segments == SINK, -1).argmax(dim=1)
        return {
            "most": _shares(mass[:, :SINK].argmax(dim=1)),
            "most_with_sinks": _shares(with_sinks.argmax(dim=1)),
            "peak": _shares(self._segments[strongest]),
            "mass": dict(zip(SEGMENTS, mass.mean(dim=0).tolist(), strict=True)),
            "mass_by_layer": rounded(by_head.mean(dim=1)),
            "context_by_head": rounded(by_head[..., CONTEXT]),
        }

    def _sums(self, weights: Tensor) -> Tensor:
        # Autocast would round a product of narrower numbers.
        return weights.double() @ self._membership.double()


def rounded(values: Tensor) -> list[Any]:
    return values.double().round(decimals=4).tolist()


def _shares(chosen: Tensor) -> dict[str, float]:
    return {name: int((chosen == n).sum()) / len(chosen) for n, name in enumerate(SEGMENTS[:SINK])}
