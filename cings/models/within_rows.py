"""Attention that stays within each row of a packed batch. Shapes are those of `attention`."""

import inspect
import math
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn
from torch.nn.functional import scaled_dot_product_attention

from cings.models.attention import LayerSettings, attend_by_products
from cings.runtime.devices import on_device, to_device

# Up to this length, the CPU's kernel is faster in fp32, and need not generate code for each length.
_LONGEST_ROW_IN_FP32 = 512
# Rows behind a prefix attend together, since a few queries would leave the kernel idle.
_SPAN_QUERIES = 128
# The kernel lets query heads share a key head. Releases that have this option ask to be told so.
_HAS_GQA_OPTION = "enable_gqa" in inspect.signature(varlen_attn).parameters
_SHARED_HEADS: dict[str, Any] = {"enable_gqa": True} if _HAS_GQA_OPTION else {}

Places = NDArray[np.int64]


class WithinRows:
    """Causal attention over rows that are laid end to end (B is 1).

    Each of the `rows` has the places of its tokens. It may begin with those of the row before it,
    which are then a shared prefix, and its own tokens follow the last of that row's.
    """

    def __init__(self, rows: Sequence[Places], device: torch.device) -> None:
        self._rows, self._device = rows, device
        self._has_flash_kernel = has_flash_kernel(device)
        if self._has_flash_kernel:  # Compiled code would be tied to the rows, and reads only these.
            ends = [0, *(int(row[-1]) + 1 for row in rows)], [0, *accumulate(map(len, rows))]
            bounds = (to_device(torch.tensor(each, dtype=torch.int32), device) for each in ends)
            self._query_bounds, self._key_bounds = bounds
            self._most_queries, self._most_keys = (int(np.diff(each).max()) for each in ends)
            self._key_places: Tensor | None = None
            if ends[0] != ends[1]:
                (self._key_places,) = on_device(device, np.concatenate(rows))

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, layer: LayerSettings) -> Tensor:
        if self._has_flash_kernel and _suits_flash_kernel(value, layer):
            return self._in_one_kernel(query, key, value, layer)
        return self._span_by_span(query, key, value, layer)

    def _in_one_kernel(
        self, query: Tensor, key: Tensor, value: Tensor, layer: LayerSettings
    ) -> Tensor:
        # Under autocast, the rotary embedding may leave query and key wider than value.
        query, key, value = (
            states[0].transpose(0, 1).to(value.dtype).contiguous() for states in (query, key, value)
        )
        if self._key_places is not None:  # The kernel takes a row's queries for its last tokens.
            key, value = (states.index_select(0, self._key_places) for states in (key, value))
        output = varlen_attn(
            query,
            key,
            value,
            self._query_bounds,
            self._key_bounds,
            self._most_queries,
            self._most_keys,
            scale=layer.scale,
            window_size=(layer.window - 1 if layer.window else -1, 0),
            **_SHARED_HEADS,
        )
        assert isinstance(output, Tensor)
        return output[None]

    @torch.compiler.disable
    def _span_by_span(
        self, query: Tensor, key: Tensor, value: Tensor, layer: LayerSettings
    ) -> Tensor:
        spans = self._spans
        sizes, pieces = [span.queries for span in spans], []
        for states in (key, value):
            own = states.split(sizes, dim=2)
            keys = (span.keys for span in spans)
            pairs = zip(own, keys, strict=True)
            pieces.append([one if at is None else states.index_select(2, at) for one, at in pairs])
        with torch.autocast(value.device.type, enabled=False):
            parts = zip(spans, query.split(sizes, dim=2), *pieces, strict=True)
            outputs = [_attend_span(q, k, v, span.seen(layer), layer) for span, q, k, v in parts]
        return torch.cat(outputs, dim=1)

    @cached_property
    def _spans(self) -> list["_Span"]:
        """Groups queries by the keys that they see: a whole row, or several behind one prefix."""
        spans: list[list[tuple[Places, int]]] = []
        room = 0
        for row, count in zip(
            self._rows, np.diff([-1, *(row[-1] for row in self._rows)]), strict=True
        ):
            shared = len(row) - count
            if not shared or count > room:
                spans.append([])
                room = max(_SPAN_QUERIES, shared // 2) if shared else 0
            spans[-1].append((row, count))
            room -= count
        return [_Span(rows, self._device) for rows in spans]


class _Span:
    """The queries of some rows, and all the `keys` that they see, unless those are their own."""

    def __init__(self, rows: Sequence[tuple[Places, int]], device: torch.device) -> None:
        """Each row comes with the number of its own tokens."""
        self.queries = int(sum(count for _, count in rows))
        self._device = device
        self._masks: dict[int | None, Tensor] = {}
        self.keys = self._distances = None
        if self.queries == len(rows[0][0]) == rows[0][1]:
            return
        keys = np.unique(np.concatenate([row for row, _ in rows]))
        (self.keys,) = on_device(device, keys)
        distances = []
        for row, count in rows:
            positions = np.full(len(keys), len(row))  # Other rows' keys lie in the future.
            positions[np.searchsorted(keys, row)] = np.arange(len(row))
            distances.append(np.arange(len(row) - count, len(row))[:, None] - positions)
        self._distances = np.concatenate(distances, dtype=np.int32)

    def seen(self, layer: LayerSettings) -> Tensor | None:
        """Which keys each query sees, or None where the kernel's own causal mask says so."""
        if self._distances is None:
            window = layer.window or self.queries
            if self.queries <= window and layer.has_kernel:
                return None
            everything = torch.ones(
                self.queries, self.queries, dtype=torch.bool, device=self._device
            )
            return everything.tril().triu(1 - window)
        if layer.window not in self._masks:
            seen = (self._distances >= 0) & (self._distances < (layer.window or math.inf))
            (self._masks[layer.window],) = on_device(self._device, seen)
        return self._masks[layer.window]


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


def _attend_span(
    query: Tensor, key: Tensor, value: Tensor, seen: Tensor | None, layer: LayerSettings
) -> Tensor:
    if seen is not None and not layer.has_kernel:
        return attend_by_products(query, key, value, ~seen, layer).transpose(1, 2)
    if not value.is_cpu:  # With shared heads and a mask or fp32, a GPU takes its quadratic kernel.
        key, value = _for_each_head(query, key, value)
    is_short_on_cpu = value.is_cpu and key.shape[2] <= _LONGEST_ROW_IN_FP32
    dtype = torch.float32 if is_short_on_cpu else value.dtype
    output = scaled_dot_product_attention(
        query.to(dtype),
        key.to(dtype),
        value.to(dtype),
        attn_mask=seen,
        is_causal=seen is None,
        dropout_p=layer.dropout,
        scale=layer.scale,
        enable_gqa=value.is_cpu,
    )
    return output.transpose(1, 2).to(value.dtype)
