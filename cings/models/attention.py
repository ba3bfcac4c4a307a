"""Attention that stays within each row of a packed batch, plugged into transformers.

Shapes: B rows, T tokens, H query heads, K key and value heads, D the size of a head.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedConfig

IMPLEMENTATION = "cings_packed"

# In these, tokens mix only through the attention interface and logits are one linear map of the
# last hidden state. The tests check each one against the plain path.
PACKED_ARCHITECTURES = frozenset(
    {
        "gemma",
        "gemma3_text",
        "gpt2",
        "gpt_neox",
        "llama",
        "mistral",
        "olmo2",
        "phi",
        "phi3",
        "qwen2",
        "qwen3",
        "smollm3",
    }
)
_UNSUPPORTED_SETTINGS = (
    "attn_logit_softcapping",
    "final_logit_softcapping",
    "use_bidirectional_attention",
    "reorder_and_upcast_attn",
)
# Up to this length, the CPU's kernel is faster in fp32, and need not generate code for each length.
_LONGEST_ROW_IN_FP32 = 512


@dataclass(frozen=True)
class LayerSettings:
    index: int
    scale: float | None
    dropout: float
    window: int | None


class Attend(Protocol):
    def __call__(self, query: Tensor, key: Tensor, value: Tensor, layer: LayerSettings) -> Tensor:
        """Map query [B, H, T, D] and key and value [B, K, T, D] to [B, T, H, D]."""


def obstacle_to_packing(config: PreTrainedConfig) -> str | None:
    """Why packed attention would not be exact for this model, if there is a reason."""
    if config.model_type not in PACKED_ARCHITECTURES or getattr(config, "auto_map", None):
        return f"packed attention is not verified for this {config.model_type} architecture"
    for setting in _UNSUPPORTED_SETTINGS:
        if getattr(config, setting, None):
            return f"packed attention does not implement {setting}"
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") in {"dynamic", "longrope"}:
        return "its rotary embedding depends on the longest row in a batch"
    return None


class WithinRows:
    """Causal attention over rows of the given lengths, laid end to end (B is 1).

    With `query_lengths`, the query holds only so many of each row's last tokens.
    """

    def __init__(
        self, lengths: Sequence[int], device: torch.device, query_lengths: Sequence[int] = ()
    ) -> None:
        self.lengths = list(lengths)
        self._query_lengths = list(query_lengths or lengths)
        self._device = device

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, layer: LayerSettings) -> Tensor:
        # Under autocast, the rotary embedding leaves query and key wider than value.
        if self._query_lengths == self.lengths and _suits_flash_kernel(value, layer):
            return self._in_one_kernel(query.to(value.dtype), key.to(value.dtype), value, layer)
        keys, values = (states.split(self.lengths, dim=2) for states in (key, value))
        pieces = (query.split(self._query_lengths, dim=2), keys, values)
        with torch.autocast(self._device.type, enabled=False):
            rows = [_attend_one_row(q, k, v, layer) for q, k, v in zip(*pieces, strict=True)]
        return torch.cat(rows, dim=1)

    @cached_property
    def _bounds(self) -> Tensor:
        return torch.tensor([0, *accumulate(self.lengths)], dtype=torch.int32, device=self._device)

    def _in_one_kernel(
        self, query: Tensor, key: Tensor, value: Tensor, layer: LayerSettings
    ) -> Tensor:
        from torch.nn.attention.varlen import varlen_attn

        key, value = _for_each_head(query, key, value)
        query, key, value = (s[0].transpose(0, 1).contiguous() for s in (query, key, value))
        longest = max(self.lengths)
        output = varlen_attn(
            query,
            key,
            value,
            self._bounds,
            self._bounds,
            longest,
            longest,
            scale=layer.scale,
            window_size=(layer.window - 1 if layer.window else -1, 0),
        )
        assert isinstance(output, Tensor)
        return output[None]


def _suits_flash_kernel(value: Tensor, layer: LayerSettings) -> bool:
    return (
        value.is_cuda
        and value.dtype in (torch.bfloat16, torch.float16)
        and not layer.dropout
        and value.shape[-1] % 8 == 0
        and value.shape[-1] <= 128
        and torch.backends.cuda.is_flash_attention_available()  # Windows builds lack it.
        and torch.cuda.get_device_capability(value.device) >= (8, 0)
    )


def _for_each_head(query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
    group = query.shape[1] // key.shape[1]
    return key.repeat_interleave(group, dim=1), value.repeat_interleave(group, dim=1)


def _attend_one_row(query: Tensor, key: Tensor, value: Tensor, layer: LayerSettings) -> Tensor:
    queries, length = query.shape[2], key.shape[2]
    band, window = None, layer.window or length
    if queries < length or length > window:
        everything = torch.ones(queries, length, dtype=torch.bool, device=query.device)
        band = everything.tril(length - queries).triu(length - queries + 1 - window)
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


@torch.compiler.disable  # Rows' lengths are Python numbers, and would recompile at every call.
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
    **_: object,
) -> tuple[Tensor, None]:
    """transformers hands a model's extra keyword arguments down to here, `attend` among them."""
    assert isinstance(module.layer_idx, int)
    layer = LayerSettings(module.layer_idx, scaling, dropout, sliding_window)
    return attend(query, key, value, layer), None


AttentionInterface.register(IMPLEMENTATION, _delegate)
