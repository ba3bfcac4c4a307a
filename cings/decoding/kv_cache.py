"""The KV cache of the packed path, which gives next-token logits for many growing rows at once.

The prefill runs without padding, and computes a shared prefix once. Keys and values go into
buffers that are allocated once, and a row that has ended leaves its slot to a prompt that waits.
Shape letters are those of `models.attention`.
"""

import sys
from collections import deque
from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from cings.batches.packing import SharedPrefixes, with_marked_images
from cings.data.images import LazyImage
from cings.models.attention import LayerSettings, attend_by_products
from cings.models.language_model import LanguageModel
from cings.models.prepacking import PrepackedWeights
from cings.models.within_rows import WithinRows
from cings.runtime.devices import on_device

PREFILL_TOKENS = 2**15  # A longer pass would be no faster.
_REFILL_SHARE = 0.25  # of the slots must be free, so that a prefill is worth its pass
_MASK_ALIGNMENT = 16  # A GPU's kernel would pad any other mask, in every layer.


class KvCache:
    """`logits` score what follows each token that was last read, in the order of `rows`.

    After its prefill that is one token for a prompt. `rows` holds the prompts' numbers.
    """

    def __init__(
        self,
        model: LanguageModel,
        prompts: Sequence[Sequence[int]],
        images: Sequence[LazyImage],
        max_new_tokens: int,
        slots: int = sys.maxsize,
        prefill_tokens: int = PREFILL_TOKENS,
    ) -> None:
        self._model, self._prompts = model, prompts
        shown = (n for n, row in enumerate(prompts) if images and model.image_id in row)
        self._images = dict(zip(shown, images, strict=True))
        self._weights = PrepackedWeights.of(model)
        self._slots, self._prefill_tokens = min(slots, len(prompts)), prefill_tokens
        self._capacity = _aligned(max(map(len, prompts)) + max_new_tokens, model.device)
        self._buffers: dict[int, Tensor] = {}  # per layer, keys and values: [2, B, K, capacity, D]
        self._waiting = deque(range(len(prompts)))
        self._lengths: list[int] = []
        self.rows: list[int] = []
        self.logits = torch.cat(self._refill())

    def advance(self, tokens: Sequence[Sequence[int]], rejected: Sequence[int] = ()) -> None:
        """Each row forgets its last `rejected` tokens, and reads its new ones, or else ends."""
        del self.logits  # They would double the peak of memory.
        for slot, count in enumerate(rejected):
            self._lengths[slot] -= count
        if not all(tokens):
            tokens = [tokens[slot] for slot in self._drop([not own for own in tokens])]
        logits = [self._decode(tokens)] if tokens else []
        if self._slots - len(self.rows) >= min(len(self._waiting), _REFILL_SHARE * self._slots):
            logits += self._refill()
        if logits:
            self.logits = torch.cat(logits) if len(logits) > 1 else logits[0]

    def _refill(self) -> list[Tensor]:
        """The logits of each prefill that it takes to fill the free slots."""
        passes: list[list[int]] = []
        room = 0
        for _ in range(min(len(self._waiting), self._slots - len(self.rows))):
            length = len(self._prompts[row := self._waiting.popleft()])
            if length > room:
                passes.append([])
                room = self._prefill_tokens
            passes[-1].append(row)
            room -= length
        return list(map(self._prefill, passes))

    def _prefill(self, rows: list[int]) -> Tensor:
        model, prompts = self._model, [np.array(self._prompts[row], np.int64) for row in rows]
        images, lengths = list(map(self._images.get, rows)), list(map(len, prompts))
        marked = with_marked_images(
            (ids, (ids == model.image_id) & bool(image), image and image.digest)
            for ids, image in zip(prompts, images, strict=True)
        )
        shared = SharedPrefixes.of(prompts, marked, model.shares_prefixes)
        within_rows, sources = (
            WithinRows(shared.in_order, model.device),
            np.concatenate(shared.sources),
        )
        slots = np.arange(len(self.rows), len(self.rows) + len(rows)).repeat(lengths)
        of_rows, *places = on_device(model.device, sources, slots, shared.positions[sources])

        def attend(query: Tensor, key: Tensor, value: Tensor, layer: LayerSettings) -> Tensor:
            is_shared = len(of_rows) > key.shape[2]
            whole = (one.index_select(2, of_rows) if is_shared else one for one in (key, value))
            self._store(layer.index, *whole, *places)
            return within_rows(query, key, value, layer)

        last = np.array([row[-1] for row in shared.sources])
        with self._weights.for_a_pass_of(len(shared.ids)):
            logits = model.logits(model.hidden_states_at(last, shared, images, attend))
        self.rows += rows
        self._lengths += lengths
        return logits

    def _decode(self, tokens: Sequence[Sequence[int]]) -> Tensor:
        count = sum(map(len, tokens))
        # Compiled blocks need two tokens. A second is forgotten, as a rejected draft would be.
        read = [[*tokens[0]] * 2] if count == 1 and self._model.active_compiler else tokens
        step = _Step(read, self._lengths, self._model.device)
        attend = partial(self._attend_in_decoding, step)
        with self._weights.for_a_pass_of(len(step.ids)):
            inputs = {"input_ids": step.ids[None]}
            hidden = self._model.hidden_states(inputs, step.positions[None], attend)
            logits = self._model.logits(hidden[0, :count])
        self._lengths = [old + len(new) for old, new in zip(self._lengths, tokens, strict=True)]
        return logits

    def _drop(self, ended: Sequence[bool]) -> list[int]:
        """Fill the gaps with rows from the end, so that few rows are copied. Returns the order."""
        live = ended.count(False)
        gaps = [slot for slot in range(live) if ended[slot]]
        movers = [slot for slot in range(live, len(ended)) if not ended[slot]]
        order = list(range(live))
        for gap, mover in zip(gaps, movers, strict=True):
            order[gap] = mover
        if gaps:
            longest = max(self._lengths[slot] for slot in movers)
            targets, origins = on_device(self._model.device, np.array(gaps), np.array(movers))
            for buffer in self._buffers.values():
                used = buffer[:, :, :, :longest]
                used.index_copy_(1, targets, used.index_select(1, origins))
        self._lengths = [self._lengths[slot] for slot in order]
        self.rows = [self.rows[slot] for slot in order]
        return order

    def _store(self, layer: int, key: Tensor, value: Tensor, slots: Tensor, at: Tensor) -> None:
        if layer not in self._buffers:
            _, heads, _, size = value.shape
            self._buffers[layer] = value.new_zeros(2, self._slots, heads, self._capacity, size)
        for buffer, states in zip(self._buffers[layer], (key, value), strict=True):
            buffer[slots, :, at] = states[0].transpose(0, 1).to(buffer.dtype)

    def _attend_in_decoding(
        self, step: "_Step", query: Tensor, key: Tensor, value: Tensor, layer: LayerSettings
    ) -> Tensor:
        self._store(layer.index, key, value, step.slots, step.positions)
        keys, values = self._buffers[layer.index][:, : len(self.rows), :, : step.longest]
        rows, key_heads, _, size = keys.shape

        # Query heads that share a key head pose as a sequence, so the keys are never repeated.
        group = query.shape[1] // key_heads
        by_row = query[0, :, step.padded] if step.has_drafts else query[0, :, :, None]
        padded = by_row.to(keys.dtype).transpose(0, 1)  # [B, H, Q, D]
        mask = step.mask(layer.window, group, keys.dtype)
        if layer.has_kernel:
            grouped = padded.reshape(rows, key_heads, -1, size)
            output = scaled_dot_product_attention(grouped, keys, values, mask, scale=layer.scale)
        else:
            hidden = mask[:, :, : padded.shape[2]] < 0
            output = attend_by_products(padded, keys, values, hidden, layer)
        output = output.reshape(padded.shape)
        return (output[step.slots, :, step.offsets] if step.has_drafts else output[:, :, 0])[None]


class _Step:
    """The new tokens of all rows, laid end to end. Attention pads each row's to the most, Q."""

    def __init__(
        self, tokens: Sequence[Sequence[int]], lengths: Sequence[int], device: torch.device
    ) -> None:
        counts = np.array(list(map(len, tokens)))
        starts, slots = counts.cumsum() - counts, np.arange(len(counts)).repeat(counts)
        offsets = np.arange(counts.sum()) - starts[slots]
        padded = starts[:, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)
        ids, positions = np.fromiter(chain(*tokens), np.int64), np.array(lengths)[slots] + offsets
        self.ids, self.positions, self.slots, self.offsets, self.padded = on_device(
            device, ids, positions, slots, offsets, padded
        )
        self.has_drafts = len(ids) > len(tokens)
        self.longest = _aligned(int((counts + lengths).max()), device)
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


def _aligned(length: int, device: torch.device) -> int:
    return length if device.type == "cpu" else length + -length % _MASK_ALIGNMENT
