"""The KV cache of the packed path, which gives next-token logits for many growing rows at once.

The prefill runs without padding, and computes a shared prefix once. Keys and values go into
buffers that are allocated once, and a row that has ended costs nothing more. Shape letters are
those of `models.attention`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from cings.data.images import LazyImage
from cings.decoding.prefix_caching import plan_prefill
from cings.models.attention import LayerSettings, WithinRows
from cings.models.language_model import LanguageModel


class KvCache:
    """`logits[i]` scores the next token of the prompt numbered `rows[i]`."""

    def __init__(
        self,
        model: LanguageModel,
        prompts: Sequence[Sequence[int]],
        images: Sequence[LazyImage],
        max_new_tokens: int,
    ) -> None:
        self._model = model
        prefill = plan_prefill(prompts, images, model.image_id)
        self._within_rows = WithinRows(list(map(len, prompts)), model.device, prefill.lengths)
        self._lengths = torch.tensor(self._within_rows.lengths, device=model.device)
        self._longest = max(self._within_rows.lengths)
        self._capacity = self._longest + max_new_tokens
        self._buffers: dict[int, Tensor] = {}  # per layer, keys and values: [2, B, K, capacity, D]

        ids, positions, self._sources, ends = (
            torch.as_tensor(numbers, device=model.device)
            for numbers in (prefill.ids, prefill.positions, prefill.sources, prefill.lengths)
        )
        inputs = model.inputs(ids[None], prefill.images)
        last = ends.cumsum(0) - 1
        hidden = model.hidden_states_at(last, inputs, positions[None], self._attend_in_prefill)
        self.rows = list(range(len(prompts)))
        self.logits = model.logits(hidden)

    def advance(self, tokens: Tensor, ended: Sequence[bool]) -> None:
        """Append one token to each row that has not ended, and forget the others."""
        if any(ended):
            tokens = tokens[self._drop(ended)]
        if self.rows:
            hidden = self._model.hidden_states(
                {"input_ids": tokens[:, None]}, self._lengths[:, None], self._attend_in_decoding
            )
            self.logits = self._model.logits(hidden[:, 0])
            self._lengths = self._lengths + 1
            self._longest += 1

    def _drop(self, ended: Sequence[bool]) -> list[int]:
        """Fill the gaps with rows from the end, so that few rows are copied. Returns the order."""
        live = ended.count(False)
        gaps = [slot for slot in range(live) if ended[slot]]
        movers = [slot for slot in range(live, len(ended)) if not ended[slot]]
        order = list(range(live))
        for gap, mover in zip(gaps, movers, strict=True):
            order[gap] = mover
            for buffer in self._buffers.values():
                buffer[:, gap, :, : self._longest] = buffer[:, mover, :, : self._longest]
        self._buffers = {layer: buffer[:, :live] for layer, buffer in self._buffers.items()}
        self._lengths = self._lengths[order]
        self.rows = [self.rows[slot] for slot in order]
        return order

    def _attend_in_prefill(
        self, query: Tensor, key: Tensor, value: Tensor, layer: LayerSettings
    ) -> Tensor:
        lengths = self._within_rows.lengths
        if len(self._sources) > key.shape[2]:
            key, value = (states.index_select(2, self._sources) for states in (key, value))
        buffer = value.new_zeros(2, len(lengths), value.shape[1], self._capacity, value.shape[3])
        for row, states in enumerate(torch.cat([key, value]).split(lengths, dim=2)):
            buffer[:, row, :, : lengths[row]] = states
        self._buffers[layer.index] = buffer
        return self._within_rows(query, key, value, layer)

    def _attend_in_decoding(
        self, query: Tensor, key: Tensor, value: Tensor, layer: LayerSettings
    ) -> Tensor:
        keys, values = self._buffers[layer.index][:, :, :, : self._longest + 1]
        rows, key_heads, length, size = keys.shape
        each_row = torch.arange(rows, device=keys.device)
        keys[each_row, :, self._lengths] = key[:, :, 0].to(keys.dtype)
        values[each_row, :, self._lengths] = value[:, :, 0]

        distance = self._lengths[:, None] - torch.arange(length, device=keys.device)
        visible = (distance >= 0) & (distance < (layer.window or length))
        # Query heads that share a key head pose as a sequence, so the keys are never repeated.
        grouped = query.to(keys.dtype).reshape(rows, key_heads, -1, size)
        output = scaled_dot_product_attention(
            grouped, keys, values, attn_mask=visible[:, None, None], scale=layer.scale
        )
        return output.reshape(rows, 1, -1, size)
