"""The attention of an answer's tokens alone, so that memory is linear in the prompt's length.

Shapes: A answer tokens, T tokens in all, and otherwise as in `models.attention`. A token's row is
that of the position which produced it, as in transformers' `generate`.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from cings.data.images import LazyImage
from cings.errors import CingsError
from cings.models.attention import LayerSettings, attention_weights
from cings.models.cache_keyword import cache_keyword
from cings.models.language_model import Inputs, LanguageModel
from cings.models.within_rows import WithinRows

Visit = Callable[[int, Tensor], None]  # a layer's number, and its weights [H, A, T]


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
