"""The KV cache of the packed path, which gives next-token logits for many growing rows at once.

The prefill runs without padding, and computes a shared prefix once. Keys and values go into
buffers that are allocated once, and a row that has ended costs nothing more. Shape letters are
those of `models.attention`.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from cings.data.images import LazyImage
from cings.decoding.prefix_caching import plan_prefill
from cings.models.attention import LayerSettings, WithinRows, attend_by_products
from cings.models.language_model import LanguageModel
from cings.models.prepacking import PrepackedWeights


class KvCache:
    """`logits` score what follows each token that was last read, in the order of `rows`.

    After the prefill that is one token for each prompt. `rows` holds the prompts' numbers.
    """

    def __init__(
        self,
        model: LanguageModel,
        prompts: Sequence[Sequence[int]],
        images: Sequence[LazyImage],
        max_new_tokens: int,
    ) -> None:
        self._model = model
        self._weights = PrepackedWeights(model)
        prefill = plan_prefill(prompts, images, model.image_id)
        self._lengths = list(map(len, prompts))
        self._within_rows = WithinRows(self._lengths, model.device, prefill.lengths)
        self._capacity = max(self._lengths) + max_new_tokens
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

    def advance(self, tokens: Sequence[Sequence[int]], rejected: Sequence[int] = ()) -> None:
        """Each row forgets its last `rejected` tokens, and reads its new ones, or else ends."""
        for slot, count in enumerate(rejected):
            self._lengths[slot] -= count
        if not all(tokens):
            tokens = [tokens[slot] for slot in self._drop([not own for own in tokens])]
        if not self.rows:
            return
        step = _Step(tokens, self._lengths, self._model.device)
        attend = partial(self._attend_in_decoding, step)
        inputs = {"input_ids": step.ids[None]}
        with self._weights.for_a_pass_of(len(step.ids)):
            hidden = self._model.hidden_states(inputs, step.positions[None], attend)
            self.logits = self._model.logits(hidden[0])
        self._lengths = [old + len(new) for old, new in zip(self._lengths, tokens, strict=True)]

    def _drop(self, ended: Sequence[bool]) -> list[int]:
        """Fill the gaps with rows from the end, so that few rows are copied. Returns the order."""
        live = ended.count(False)
        gaps = [slot for slot in range(live) if ended[slot]]
        movers = [slot for slot in range(live, len(ended)) if not ended[slot]]
        order = list(range(live))
        for gap, mover in zip(gaps, movers, strict=True):
            order[gap], length = mover, self._lengths[mover]
            for buffer in self._buffers.values():
                buffer[:, gap, :, :length] = buffer[:, mover, :, :length]
        self._buffers = {layer: buffer[:, :live] for layer, buffer in self._buffers.items()}
        self._lengths = [self._lengths[slot] for slot in order]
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
        self, step: "_Step", query: Tensor, key: Tensor, value: Tensor, layer: LayerSettings
    ) -> Tensor:
        keys, values = self._buffers[layer.index][:, :, :, : step.longest]
        rows, key_heads, _, size = keys.shape
        keys[step.slots, :, step.positions] = key[0].transpose(0, 1).to(keys.dtype)
        values[step.slots, :, step.positions] = value[0].transpose(0, 1)

        # Query heads that share a key head pose as a sequence, so the keys are never repeated.
        group = query.shape[1] // key_heads
        padded = query[0, :, step.padded].to(keys.dtype).transpose(0, 1)  # [B, H, Q, D]
        mask = step.mask(layer.window, group, keys.dtype)
        if layer.has_kernel:
            grouped = padded.reshape(rows, key_heads, -1, size)
            output = scaled_dot_product_attention(grouped, keys, values, mask, scale=layer.scale)
        else:
            hidden = mask[:, :, : padded.shape[2]] < 0
            output = attend_by_products(padded, keys, values, hidden, layer)
        return output.reshape(padded.shape)[step.slots, :, step.offsets][None]


class _Step:
    """The new tokens of all rows, laid end to end. Attention pads each row's to the most, Q."""

    def __init__(
        self, tokens: Sequence[Sequence[int]], lengths: Sequence[int], device: torch.device
    ) -> None:
        counts = np.array(list(map(len, tokens)))
        starts, slots = counts.cumsum() - counts, np.arange(len(counts)).repeat(counts)
        offsets = np.arange(counts.sum()) - starts[slots]
        padded = starts[:, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)
        arrays = (
            np.concatenate(tokens),
            np.array(lengths)[slots] + offsets,
            slots,
            offsets,
            padded,
        )
        self.ids, self.positions, self.slots, self.offsets, self.padded = (
            torch.from_numpy(array).to(device) for array in arrays
        )
        self.longest = int((counts + lengths).max())
        self._masks: dict[int | None, Tensor] = {}

    def mask(self, window: int | None, group: int, dtype: torch.dtype) -> Tensor:
        """To add to the scores, [B, 1, group * Q, longest]. The layers share it."""
        if window not in self._masks:
            keys = torch.arange(self.longest, device=self.ids.device)
            distance = self.positions[self.padded][..., None] - keys
            is_hidden = (distance < 0) | (distance >= (window or self.longest))
            scores = torch.zeros_like(distance, dtype=dtype).masked_fill(is_hidden, -torch.inf)
            self._masks[window] = scores.repeat(1, group, 1)[:, None]
        return self._masks[window]
