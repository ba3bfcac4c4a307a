"""A causal language model that takes packed batches."""

import logging
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributed.fsdp import FSDPModule
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint
from transformers import GenerationConfig

from cings.batches.packing import Ids, PackedBatch, SharedPrefixes, TrainingStep, marked_rows
from cings.data.images import LazyImage
from cings.losses.loss import PerToken
from cings.models.architecture import has_experts, router_losses, text_decoder
from cings.models.attention import (
    IMPLEMENTATION,
    Attend,
    longest_packed_row,
    obstacle_to_packing,
    soft_capped,
)
from cings.models.blocks import Compiler, Execution, blocks_of, feed_forward_only_at, head_only_at
from cings.models.within_rows import WithinRows
from cings.models.working_copies import WorkingCopies
from cings.runtime.devices import on_device

logger = logging.getLogger("cings")

Inputs = dict[str, Tensor]  # for transformers: `input_ids`, or `inputs_embeds` in their place


def token_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return cross_entropy(logits, targets, reduction="none")


def logit_chunk_size(tokens: int) -> int:
    """How many targets of a micro-batch of so many tokens have their logits held at once."""
    return min(max(tokens // 4, 1024), 4096)


class LanguageModel(nn.Module):
    """Wraps a transformers model, or a peft model around one, that stops at `stop_ids`.

    A `compiler` serves the passes that train or, if `compiles_answering`, those that do not.
    """

    image_id: int | None = None
    most_tokens = sys.maxsize  # that a pass gets by default, however much memory is free
    compiler: Compiler | None = None
    compiles_answering = False
    shares_prefixes = True
    recomputes = False  # activation checkpointing
    keeps_copies = True  # of its weights in half precision, from one pass to the next

    def __init__(self, network: Any, stop_ids: Collection[int], packed: bool = True) -> None:
        super().__init__()
        self.network = network
        self.stop_ids = list(stop_ids)
        # Starting afresh discards stored sampling settings and penalties.
        self.causal_lm.generation_config = GenerationConfig(
            eos_token_id=self.stop_ids, pad_token_id=self.stop_ids[0]
        )
        obstacle = obstacle_to_packing(self.causal_lm.config)
        self.packed = packed and obstacle is None
        if packed and obstacle:
            logger.info("Taking the plain path, with padded batches: %s.", obstacle)
        self._plain_attention = self.decoder.config._attn_implementation
        self._has_experts = has_experts(self.decoder)
        self.keeps_router_logits = False
        self._router_logits: Sequence[Tensor] = ()
        self._copies: WorkingCopies | None = None
        self.takes_packed_path(1)

    @property
    def is_adapter(self) -> bool:
        return hasattr(self.network, "peft_config")

    @property
    def causal_lm(self) -> Any:
        """The transformers model, with any adapter layers in place."""
        return self.network.get_base_model() if self.is_adapter else self.network

    @property
    def decoder(self) -> Any:
        return text_decoder(self.causal_lm)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def compute_dtype(self) -> torch.dtype:
        """That of its activations, here and now."""
        return self._autocast_dtype or self.causal_lm.dtype

    @cached_property
    def blocks(self) -> nn.ModuleList:
        return blocks_of(self.decoder)

    @property
    def unsharded_parts(self) -> nn.Module:
        """Frozen parts that each rank holds whole, since not all run them in every forward pass."""
        return nn.Identity()

    def for_a_step(self, step: TrainingStep) -> AbstractContextManager[None]:
        """Does once what all the step's micro-batches need."""
        return self.weights_cast_once()

    @contextmanager
    def weights_cast_once(self) -> Iterator[None]:
        """Under autocast, the passes within share one copy of the weights. FSDP casts its own."""
        dtype = self._autocast_dtype
        if self._copies or not dtype or isinstance(self, FSDPModule):
            yield
            return
        parts = [*self.blocks, self.causal_lm.get_output_embeddings()]
        self._copies = WorkingCopies(parts, dtype, not self._residual_dtype, self.keeps_copies)
        try:
            yield
        finally:
            self._copies = None

    def disable_dropout(self) -> None:
        for part in self.modules():
            if isinstance(part, nn.Dropout):
                part.p = 0.0
            elif isinstance(getattr(part, "attention_dropout", None), float):
                part.attention_dropout = 0.0  # type: ignore[assignment]

    def takes_packed_path(self, longest: int) -> bool:
        """Whether rows of that length run packed. It also switches the attention to suit."""
        fits = self.packed and longest <= longest_packed_row(self.causal_lm.config)
        wanted = IMPLEMENTATION if fits else self._plain_attention
        if self.decoder.config._attn_implementation != wanted:
            self.decoder.set_attn_implementation(wanted)
        return fits

    def forward(self, batch: PackedBatch, per_token: PerToken = token_cross_entropy) -> Tensor:
        """`per_token` of each target's logits, [S, ...]."""
        with self.weights_cast_once():
            if not self.takes_packed_path(max(batch.lengths)):
                return per_token(self._padded_logits(batch), batch.targets)
            rows = [row.ids.astype(np.int64) for row in batch.rows]
            shared = SharedPrefixes.of(rows, marked_rows(batch.rows), self.shares_prefixes)
            before_targets = [
                places[:-1][row.loss_mask[1:]]
                for places, row in zip(shared.sources, batch.rows, strict=True)
            ]
            images = [row.image for row in batch.rows]
            hidden = self.hidden_states_at(np.concatenate(before_targets), shared, images)
            return self._head_in_chunks(hidden, batch.targets, len(shared.ids), per_token)

    def inputs(self, input_ids: Tensor, images: Sequence[LazyImage]) -> Inputs:
        return {"input_ids": input_ids}

    def hidden_states(self, inputs: Inputs, position_ids: Tensor, attend: Attend) -> Tensor:
        if (dtype := self._residual_dtype) and "input_ids" in inputs:
            inputs = {"inputs_embeds": self.causal_lm.get_input_embeddings()(inputs["input_ids"])}
        if dtype:  # The rotary embedding's tables take the same type.
            inputs = {"inputs_embeds": inputs["inputs_embeds"].to(dtype)}
        with self._executing(position_ids.shape[1]):
            output = self._run(self.decoder, **inputs, position_ids=position_ids, attend=attend)
        return output.last_hidden_state

    def hidden_states_at(
        self,
        wanted: Ids,
        shared: SharedPrefixes,
        images: Sequence[LazyImage | None],
        attend: Attend | None = None,
    ) -> Tensor:
        """Those of some of the computed tokens, [S, width]. `images` has one for each row."""
        arrays = shared.ids, shared.positions, wanted, np.unique(wanted)
        ids, positions, places, distinct = on_device(self.device, *arrays)
        inputs = self.inputs(ids[None], list(filter(None, (images[n] for n in shared.showing))))
        attend = attend or WithinRows(shared.in_order, self.device)
        # A router's loss needs every token, and a size of 0 or 1 would be compiled anew.
        is_whole = self._has_experts or (self.active_compiler and len(distinct) < 2)
        with nullcontext() if is_whole else feed_forward_only_at(self.blocks[-1], distinct):
            hidden = self.hidden_states(inputs, positions[None], attend)
        if self._router_logits:  # Each row's loss takes in the tokens that it shares.
            (sources,) = on_device(self.device, np.concatenate(shared.sources))
            self._router_logits = [layer[sources] for layer in self._router_logits]
        return hidden[0].index_select(0, places)

    def logits(self, hidden: Tensor) -> Tensor:
        head = self.causal_lm.get_output_embeddings()
        return Execution(copies=self._copies).run(head, _logits, head, self._logit_cap, hidden)

    def take_router_losses(self, batch: PackedBatch) -> Tensor:
        """One for each row of the batch that has just gone forward, if `keeps_router_logits`."""
        logits, self._router_logits = self._router_logits, ()
        return router_losses(self.decoder, logits, batch.lengths)

    @property
    def _autocast_dtype(self) -> torch.dtype | None:
        device = self.device.type
        return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None

    @property
    def _residual_dtype(self) -> torch.dtype | None:
        """bf16 for a packed model under bf16. Otherwise None, which leaves the stream as it is."""
        return torch.bfloat16 if self.packed and self._autocast_dtype == torch.bfloat16 else None

    @property
    def active_compiler(self) -> Compiler | None:
        return self.compiler if torch.is_grad_enabled() != self.compiles_answering else None

    @property
    def _logit_cap(self) -> float | None:
        return getattr(self.causal_lm.config, "final_logit_softcapping", None)

    def _execution(self, tokens: int) -> Execution:
        compiler = self.active_compiler if tokens > 1 else None
        return Execution(compiler, self.recomputes, self._copies, self._residual_dtype)

    @contextmanager
    def _executing(self, tokens: int) -> Iterator[None]:
        with self.weights_cast_once(), self._execution(tokens).applied_to(self.blocks):
            yield

    def _run(self, network: Any, **inputs: Any) -> Any:
        if not (self.keeps_router_logits and torch.is_grad_enabled()):
            self._router_logits = ()
            return network(**inputs, use_cache=False)
        output = network(**inputs, use_cache=False, output_router_logits=True)
        self._router_logits = output.router_logits
        return output

    def _head_in_chunks(
        self, hidden: Tensor, targets: Tensor, tokens: int, per_token: PerToken
    ) -> Tensor:
        """Hold one chunk's logits at a time: all but the last are recomputed going backward."""
        head, size = self.causal_lm.get_output_embeddings(), logit_chunk_size(tokens)
        compiled = self._execution(len(hidden))
        plain = replace(compiled, compiler=None)

        def score(hidden: Tensor, targets: Tensor) -> Tensor:
            # A user's function may not compile, and a size of 1 would be compiled anew.
            execution = compiled if per_token is token_cross_entropy and len(targets) > 1 else plain
            return execution.run(head, _scores, head, self._logit_cap, per_token, hidden, targets)

        cuts = list(range(len(hidden) % size or size, len(hidden), size))  # The last is full.
        chunks = (tensor.tensor_split(cuts) for tensor in (hidden, targets))
        *earlier, last = zip(*chunks, strict=True)
        results = [checkpoint(score, *chunk, use_reentrant=False) for chunk in earlier]
        return torch.cat([*results, score(*last)])

    def _padded_logits(self, batch: PackedBatch) -> Tensor:
        rows = list(batch.input_ids.split(batch.lengths))
        is_real = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
        inputs = self.inputs(pad_sequence(rows, batch_first=True), batch.images)
        head, columns = self.causal_lm.get_output_embeddings(), batch.position_ids[batch.predict_at]
        with head_only_at(head, batch.target_rows, columns), self._executing(is_real.shape[1]):
            run = Execution(copies=self._copies).run
            logits = run(head, self._run, self.network, **inputs, attention_mask=is_real).logits
        self._router_logits = [layer[is_real.flatten().bool()] for layer in self._router_logits]
        return logits[0].float()


def _logits(head: nn.Module, cap: float | None, hidden: Tensor) -> Tensor:
    return soft_capped(head(hidden).float(), cap)


def _scores(
    head: nn.Module, cap: float | None, per_token: PerToken, hidden: Tensor, targets: Tensor
) -> Tensor:
    return per_token(_logits(head, cap, hidden), targets)
