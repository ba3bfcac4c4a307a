"""Attention that stays within each row of a packed batch, plugged into transformers.

Shapes: B rows, T tokens, H query heads, K key and value heads, D the size of a head.
"""

import inspect
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn.attention.varlen import varlen_attn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedConfig, PreTrainedModel

from cings.runtime.devices import to_device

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
_PLAIN_WRAPPERS = ("gemma3", "llava", "mistral3")
_UNSUPPORTED_SETTINGS = ("use_bidirectional_attention", "reorder_and_upcast_attn")
# Up to this length, the CPU's kernel is faster in fp32, and need not generate code for each length.
_LONGEST_ROW_IN_FP32 = 512
# The kernel lets query heads share a key head. Releases that have this option ask to be told so.
_HAS_GQA_OPTION = "enable_gqa" in inspect.signature(varlen_attn).parameters
_SHARED_HEADS: dict[str, Any] = {"enable_gqa": True} if _HAS_GQA_OPTION else {}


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
    """Past it, a rotary embedding changes with the length, and a KV cache would be out of date."""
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


class WithinRows:
    """Causal attention over rows of the given lengths, laid end to end (B is 1).

    With `query_lengths`, the query holds only so many of each row's last tokens.
    """

    def __init__(
        self, lengths: Sequence[int], device: torch.device, query_lengths: Sequence[int] = ()
    ) -> None:
        self.lengths = list(lengths)
        self._query_lengths = list(query_lengths or lengths)
        self._has_flash_kernel = has_flash_kernel(device)
        # Compiled code would be tied to the lists above, so the kernel's branch reads only these.
        self._bounds = to_device(torch.tensor([0, *accumulate(lengths)], dtype=torch.int32), device)
        self._longest = max(lengths)
        self._query_places = None
        if self._has_flash_kernel and self._query_lengths != self.lengths:
            pairs = zip(accumulate(lengths), self._query_lengths, strict=True)
            places = torch.cat([torch.arange(end - count, end) for end, count in pairs])
            self._query_places = to_device(places, device)

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, layer: LayerSettings) -> Tensor:
        if not (self._has_flash_kernel and _suits_flash_kernel(value, layer)):
            return self._row_by_row(query, key, value, layer)
        # Under autocast, the rotary embedding may leave query and key wider than value.
        query, key, value = (
            states[0].transpose(0, 1).to(value.dtype).contiguous() for states in (query, key, value)
        )
        if self._query_places is None:
            return self._in_one_kernel(query, key, value, layer)[None]
        whole = query.new_zeros(len(key), *query.shape[1:]).index_copy(0, self._query_places, query)
        return self._in_one_kernel(whole, key, value, layer)[None, self._query_places]

    def _in_one_kernel(
        self, query: Tensor, key: Tensor, value: Tensor, layer: LayerSettings
    ) -> Tensor:
        """All three are [T, heads, D]."""
        output = varlen_attn(
            query,
            key,
            value,
            self._bounds,
            self._bounds,
            self._longest,
            self._longest,
            scale=layer.scale,
            window_size=(layer.window - 1 if layer.window else -1, 0),
            **_SHARED_HEADS,
        )
        assert isinstance(output, Tensor)
        return output

    @torch.compiler.disable
    def _row_by_row(
        self, query: Tensor, key: Tensor, value: Tensor, layer: LayerSettings
    ) -> Tensor:
        keys, values = (states.split(self.lengths, dim=2) for states in (key, value))
        pieces = (query.split(self._query_lengths, dim=2), keys, values)
        with torch.autocast(value.device.type, enabled=False):
            rows = [_attend_one_row(q, k, v, layer) for q, k, v in zip(*pieces, strict=True)]
        return torch.cat(rows, dim=1)


def has_flash_kernel(device: torch.device) -> bool:
    return (
        device.type == "cuda"
        and torch.backends.cuda.is_flash_attention_available()  # Windows builds lack it.
        and torch.cuda.get_device_capability(device) >= (8, 0)
    )


def _suits_flash_kernel(value: Tensor, layer: LayerSettings) -> bool:
    return (
        value.dtype in (torch.bfloat16, torch.float16)
        and layer.has_kernel
        and not layer.dropout
        and value.shape[-1] % 8 == 0
        and (value.shape[-1] <= 128 or value.shape[-1] == 256)
    )


def _for_each_head(query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
    group = query.shape[1] // key.shape[1]
    return key.repeat_interleave(group, dim=1), value.repeat_interleave(group, dim=1)


def _attend_one_row(query: Tensor, key: Tensor, value: Tensor, layer: LayerSettings) -> Tensor:
    queries, length = query.shape[2], key.shape[2]
    band, window = None, layer.window or length
    if queries < length or length > window or not layer.has_kernel:
        everything = torch.ones(queries, length, dtype=torch.bool, device=query.device)
        band = everything.tril(length - queries).triu(length - queries + 1 - window)
        if not layer.has_kernel:
            return attend_by_products(query, key, value, ~band, layer).transpose(1, 2)
    if not value.is_cpu:  # With shared heads and a mask or fp32, a GPU takes its quadratic kernel.
        key, value = _for_each_head(query, key, value)
    is_short_on_cpu = value.is_cpu and length <= _LONGEST_ROW_IN_FP32
    dtype = torch.float32 if is_short_on_cpu else value.dtype
    output = scaled_dot_product_attention(
        query.to(dtype),
        key.to(dtype),
        value.to(dtype),
        attn_mask=band,
        is_causal=band is None,
        dropout_p=layer.dropout,
        scale=layer.scale,
        enable_gqa=value.is_cpu,
    )
    return output.transpose(1, 2).to(value.dtype)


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
