"""Plugs our own attention into transformers, for the architectures where that is exact.

Shapes: B rows, T tokens, H query heads, K key and value heads, D the size of a head.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, PreTrainedConfig, PreTrainedModel

IMPLEMENTATION = "cings_packed"

# In these, tokens mix only through the attention interface, and logits are one linear map of the
# last hidden state, perhaps soft-capped. The tests check each one against the plain path.
PACKED_ARCHITECTURES = frozenset(
    {
        "gemma",
        "gemma2",
        "gemma3_text",
        "gpt2",
        "gpt_neox",
        "gpt_oss",
        "llama",
        "ministral3",
        "mistral",
        "mixtral",
        "olmo2",
        "olmo3",
        "phi",
        "phi3",
        "qwen2",
        "qwen3",
        "qwen3_moe",
        "smollm3",
    }
)
# These pass text to their language model unchanged.
_PLAIN_WRAPPERS = ("gemma3", "idefics3", "llava", "mistral3", "smolvlm")
_UNSUPPORTED_SETTINGS = ("use_bidirectional_attention", "reorder_and_upcast_attn")


@dataclass(frozen=True)
class LayerSettings:
    """`sinks` holds for each head the score of one more key, which has no value."""

    index: int
    scale: float | None
    dropout: float
    window: int | None
    softcap: float | None = None
    sinks: Tensor | None = None

    @property
    def has_kernel(self) -> bool:
        return not self.softcap and self.sinks is None


class Attend(Protocol):
    def __call__(self, query: Tensor, key: Tensor, value: Tensor, layer: LayerSettings) -> Tensor:
        """Map query [B, H, T, D] and key and value [B, K, T, D] to [B, T, H, D]."""


def obstacle_to_packing(config: PreTrainedConfig) -> str | None:
    """Why packed attention would not be exact for this model, if there is a reason."""
    text = config.get_text_config() if config.model_type in _PLAIN_WRAPPERS else config
    if text.model_type not in PACKED_ARCHITECTURES or getattr(config, "auto_map", None):
        return f"packed attention is not verified for this {text.model_type} architecture"
    for setting in _UNSUPPORTED_SETTINGS:
        if getattr(text, setting, None):
            return f"packed attention does not implement {setting}"
    return None


def keep_soft_cap(network: PreTrainedModel) -> None:
    """Before 5.21, transformers gives Gemma 2 an attention that ignores its cap on the scores."""
    if getattr(network.config.get_text_config(), "attn_logit_softcapping", None):
        network.set_attn_implementation("eager")


def longest_packed_row(config: PreTrainedConfig) -> float:
    """The length past which the rotary embedding changes, so that a KV cache would be stale."""
    text = config.get_text_config()
    rope = getattr(text, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return int(rope["original_max_position_embeddings"])
    return text.max_position_embeddings if rope.get("rope_type") == "dynamic" else math.inf


def attention_weights(query: Tensor, key: Tensor, hidden: Tensor, layer: LayerSettings) -> Tensor:
    """[B, H, Q, T] in fp32, for Q queries. `hidden` is true where one may not see a key."""
    rows, heads, queries, size = query.shape
    scores = query.reshape(rows, key.shape[1], -1, size) @ key.mT
    scores = scores.view(rows, heads, queries, -1).float() * (layer.scale or size**-0.5)
    scores = soft_capped(scores, layer.softcap).masked_fill(hidden, -torch.inf)
    if layer.sinks is None:
        return scores.softmax(dim=-1)
    sinks = layer.sinks.float()[:, None, None].expand(rows, heads, queries, 1)
    return torch.cat([scores, sinks], dim=-1).softmax(dim=-1)[..., :-1]


def attend_by_products(
    query: Tensor, key: Tensor, value: Tensor, hidden: Tensor, layer: LayerSettings
) -> Tensor:
    """[B, H, Q, D], for a layer that no fused kernel suits. Its memory is quadratic."""
    weights = attention_weights(query.to(value.dtype), key.to(value.dtype), hidden, layer)
    weights = nn.functional.dropout(weights, layer.dropout).to(value.dtype)
    grouped = weights.reshape(*value.shape[:2], -1, value.shape[2])
    return (grouped @ value).view(*query.shape[:3], -1)


def soft_capped(scores: Tensor, cap: float | None) -> Tensor:
    return cap * torch.tanh(scores / cap) if cap else scores


_UNTRACED: ContextVar[tuple[Attend, int]] = ContextVar("untraced")


@contextmanager
def outside_the_graph(attend: Attend, index: int) -> Iterator[None]:
    """For a compiled block that answers. To the compiler, its attention is one opaque operator.

    So one graph serves every layer, the prefill and decoding, whatever the KV cache holds.
    """
    token = _UNTRACED.set((attend, index))
    try:
        yield
    finally:
        _UNTRACED.reset(token)


@torch.library.custom_op("cings::attend", mutates_args=())
def _attend_untraced(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float | None,
    window: int | None,
    softcap: float | None,
    sinks: Tensor | None,
) -> Tensor:
    attend, index = _UNTRACED.get()
    layer = LayerSettings(index, scale, 0.0, window, softcap, sinks)
    return attend(query, key, value, layer).contiguous()


@_attend_untraced.register_fake
def _(query: Tensor, key: Tensor, value: Tensor, *_: object) -> Tensor:
    rows, heads, tokens, size = query.shape
    return value.new_empty(rows, tokens, heads, size)


def _delegate(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    attend: Attend,
    scaling: float | None = None,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **_: object,
) -> tuple[Tensor, None]:
    """transformers hands a model's extra keyword arguments down to here, `attend` among them."""
    is_traced = torch.compiler.is_compiling()
    if is_traced and not torch.is_grad_enabled():
        return _attend_untraced(query, key, value, scaling, sliding_window, softcap, s_aux), None
    index = -1 if is_traced else module.layer_idx  # A graph that read it would serve one layer.
    assert isinstance(index, int)
    layer = LayerSettings(index, scaling, dropout, sliding_window, softcap, s_aux)
    return attend(query, key, value, layer), None


AttentionInterface.register(IMPLEMENTATION, _delegate)
