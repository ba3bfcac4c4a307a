"""The attention of an answer's tokens alone, so that memory is linear in the prompt's length.

Shapes: A answer tokens, T tokens in all, and otherwise as in `models.attention`. A token's row is
that of the position which produced it, as in transformers' `generate`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import one_hot, pad

from cings.data.images import LazyImage
from cings.errors import CingsError
from cings.layout.roles import CONTEXT, OTHER, RESPONSE, SEGMENTS, SINK, Role
from cings.models.architecture import cache_keyword
from cings.models.attention import LayerSettings, attention_weights
from cings.models.language_model import Inputs, LanguageModel
from cings.models.within_rows import WithinRows

Visit = Callable[[int, Tensor], None]  # a layer's number, and its weights [H, A, T]

_QUERIES, _FEWEST_QUERIES = 32, 8
_LEAST_SHARE = 0.02
_LEAST_TIMES_EVEN = 3  # In a short prompt, even attention would pass the first test.


@torch.no_grad()
def visit_attention(
    model: LanguageModel,
    prompt: Sequence[int],
    answer: Sequence[int],
    image: LazyImage | None,
    visit: Visit,
) -> None:
    ids = torch.tensor([[*prompt, *answer[:-1]]], device=model.device)
    inputs = model.inputs(ids, [image] if image else [])
    path = _packed if model.takes_packed_path(ids.shape[1]) else _plain
    path(model, inputs, ids.shape[1], len(answer), visit)


def _packed(model: LanguageModel, inputs: Inputs, length: int, rows: int, visit: Visit) -> None:
    within_row, positions = (
        WithinRows([np.arange(length)], model.device),
        torch.arange(length, device=model.device),
    )
    distance = positions[-rows:, None] - positions

    def attend(query: Tensor, key: Tensor, value: Tensor, layer: LayerSettings) -> Tensor:
        hidden = (distance < 0) | (distance >= (layer.window or length))
        with torch.autocast(model.device.type, enabled=False):
            (weights,) = attention_weights(query[:, :, -rows:].float(), key.float(), hidden, layer)
        visit(layer.index, weights)
        return within_row(query, key, value, layer)

    model.hidden_states(inputs, positions[None], attend)


def _plain(model: LanguageModel, inputs: Inputs, length: int, rows: int, visit: Visit) -> None:
    """The prompt goes into transformers' cache, and only the answer through eager attention."""
    network, start = model.causal_lm, length - rows
    by_token = {name: x for name, x in inputs.items() if x.shape[:2] == (1, length)}
    prompt = inputs | {name: x[:, :start] for name, x in by_token.items()}
    answer = {name: x[:, start:] for name, x in by_token.items()}
    keyword = cache_keyword(network.base_model)
    cache = {keyword: getattr(network.base_model(**prompt, use_cache=True), keyword, None)}
    usual = network.config._attn_implementation
    network.set_attn_implementation("eager")
    try:
        output = network.base_model(**answer, **cache, output_attentions=True)
    finally:
        network.set_attn_implementation(usual)
    if not getattr(output, "attentions", None):
        raise CingsError(f"A {network.config.model_type} model has no attention to probe.")
    for number, weights in enumerate(output.attentions):
        # A layer with a window has forgotten the earliest keys.
        visit(number, pad(weights[0].float(), (length - weights.shape[-1], 0)))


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
