"""Sums an answer's attention over the parts of its prompt."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import one_hot, pad

from cings.layout.roles import CONTEXT, OTHER, RESPONSE, SEGMENTS, SINK, Role
from cings.probe.sinks import sinks_in


def segments_of(roles: NDArray[np.uint8], answer_tokens: int, sink_tokens: int) -> Tensor:
    """For each position that an answer's tokens can see. Earlier turns' replies are `other`."""
    prompt = np.where(np.isin(roles, [Role.CONTEXT, Role.IMAGE]), CONTEXT, OTHER)
    prompt[:sink_tokens] = SINK
    return torch.tensor([*prompt, *[RESPONSE] * (answer_tokens - 1)])


class AttentionTally:
    """Takes one layer's weights at a time. `layers` and `heads` are those that are averaged.

    The first `lead` rows of the weights are the prompt's own, and only serve to find its sinks.
    """

    def __init__(
        self, segments: Tensor, layers: Sequence[int], heads: Sequence[int], lead: int = 0
    ) -> None:
        self._segments, self._layers, self._heads, self._lead = segments, layers, list(heads), lead
        self._by_head: list[Tensor] = []  # for each layer, [H, T]
        self._of_prompt = torch.zeros(())  # [lead, T], summed over layers
        self.weights = torch.zeros(())  # [A, T]

    def add(self, layer: int, weights: Tensor) -> None:
        of_prompt, of_answer = weights[:, : self._lead], weights[:, self._lead :]
        self._of_prompt = self._of_prompt + of_prompt.mean(dim=0).cpu()
        self._by_head.append(of_answer.mean(dim=1).cpu())
        if layer in self._layers:
            chosen = of_answer[self._heads].mean(dim=0).cpu()
            self.weights = self.weights + chosen / len(self._layers)

    @property
    def segments(self) -> Tensor:
        """All layers and heads decide on the sinks, so that a choice of some cannot move them."""
        prompt_length = len(self._segments) - len(self.weights) + 1
        found = sinks_in(self._of_prompt[:, :prompt_length] / len(self._by_head))
        return self._segments.masked_fill(pad(found, (0, len(self.weights) - 1)), SINK)

    def findings(self) -> dict[str, Any]:
        segments = self.segments
        mass, by_head = _sums(self.weights, segments), _sums(torch.stack(self._by_head), segments)
        with_sinks = mass[:, :SINK] + one_hot(torch.tensor(OTHER), SINK) * mass[:, SINK:]
        strongest = self.weights.masked_fill(segments == SINK, -1).argmax(dim=1)
        return {
            "most": _shares(mass[:, :SINK].argmax(dim=1)),
            "most_with_sinks": _shares(with_sinks.argmax(dim=1)),
            "peak": _shares(segments[strongest]),
            "mass": dict(zip(SEGMENTS, mass.mean(dim=0).tolist(), strict=True)),
            "mass_by_layer": rounded(by_head.mean(dim=1)),
            "context_by_head": rounded(by_head[..., CONTEXT]),
            "sinks": (segments == SINK).nonzero().flatten().tolist(),
        }


def _sums(weights: Tensor, segments: Tensor) -> Tensor:
    # Autocast would round a product of narrower numbers.
    return weights.double() @ one_hot(segments, len(SEGMENTS)).double()


def rounded(values: Tensor) -> list[Any]:
    return values.double().round(decimals=4).tolist()


def _shares(chosen: Tensor) -> dict[str, float]:
    return {name: int((chosen == n).sum()) / len(chosen) for n, name in enumerate(SEGMENTS[:SINK])}
