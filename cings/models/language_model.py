"""A causal language model that takes packed batches."""

import logging
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint
from transformers import GenerationConfig

from cings.batches.packing import PackedBatch
from cings.data.images import LazyImage
from cings.losses.loss import PerToken
from cings.models.attention import (
    IMPLEMENTATION,
    Attend,
    WithinRows,
    longest_packed_row,
    obstacle_to_packing,
    soft_capped,
)
from cings.models.blocks import feed_forward_only_at, head_only_at, train_compiled, train_recomputed
from cings.models.experts import has_experts, router_losses
from cings.models.text_part import text_decoder

logger = logging.getLogger("cings")

TOKENS_PER_LOGIT_CHUNK = 1024

Inputs = dict[str, Tensor]  # for transformers: `input_ids`, or `inputs_embeds` in their place


def token_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return cross_entropy(logits, targets, reduction="none")


class LanguageModel(nn.Module):
    """Wraps a transformers model, or a peft model around one, that stops at `stop_ids`."""

    image_id: int | None = None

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
    def blocks(self) -> nn.ModuleList:
        """The transformer's layers, whatever this architecture calls them."""
        stacks = (part for part in self.decoder.modules() if isinstance(part, nn.ModuleList))
        return max(stacks, key=lambda stack: sum(weight.numel() for weight in stack.parameters()))

    @property
    def unsharded_parts(self) -> nn.Module:
        """Frozen parts that each rank holds whole, since not all run them in every forward pass."""
        return nn.Identity()

    def prepare_training(self, compiled: bool, recomputed: bool) -> None:
        """The last block stays as it is: it has a shortcut, and backward needs it at once."""
        for block in self.blocks[:-1]:
            if compiled:
                train_compiled(block)
            if recomputed:
                train_recomputed(block)

    def disable_dropout(self) -> None:
        for part in self.modules():
            if isinstance(part, nn.Dropout):
                part.p = 0.0
            elif isinstance(getattr(part, "attention_dropout", None), float):
                part.attention_dropout = 0.0  # type: ignore[assignment]

    def takes_packed_path(self, longest: int) -> bool:
        """Whether rows of that length do. It gives the network the attention for that path."""
        fits = self.packed and longest <= longest_packed_row(self.causal_lm.config)
        wanted = IMPLEMENTATION if fits else self._plain_attention
        if self.decoder.config._attn_implementation != wanted:
            self.decoder.set_attn_implementation(wanted)
        return fits

    def forward(self, batch: PackedBatch, per_token: PerToken = token_cross_entropy) -> Tensor:
        """`per_token` of each target's logits, [S, ...]."""
        if not self.takes_packed_path(max(batch.lengths)):
            return per_token(self._padded_logits(batch), batch.targets)
        attend = WithinRows(batch.lengths, self.device)
        inputs = self.inputs(batch.input_ids[None], batch.images)
        hidden = self.hidden_states_at(batch.predict_at, inputs, batch.position_ids[None], attend)
        return self._head_in_chunks(hidden, batch.targets, per_token)

    def inputs(self, input_ids: Tensor, images: Sequence[LazyImage]) -> Inputs:
        return {"input_ids": input_ids}

    def hidden_states(self, inputs: Inputs, position_ids: Tensor, attend: Attend) -> Tensor:
        output = self._run(self.decoder, **inputs, position_ids=position_ids, attend=attend)
        return output.last_hidden_state

    def hidden_states_at(
        self, wanted: Tensor, inputs: Inputs, position_ids: Tensor, attend: Attend
    ) -> Tensor:
        """Those of some positions of one packed sequence, [S, width]."""
        shortcut = feed_forward_only_at(self.blocks[-1], wanted)
        with nullcontext() if self._has_experts else shortcut:  # A router's loss needs every token.
            return self.hidden_states(inputs, position_ids, attend)[0, wanted]

    def logits(self, hidden: Tensor) -> Tensor:
        cap = getattr(self.causal_lm.config, "final_logit_softcapping", None)
        return soft_capped(self.causal_lm.get_output_embeddings()(hidden).float(), cap)

    def take_router_losses(self, batch: PackedBatch) -> Tensor:
        """One for each row of the batch that has just gone forward, if `keeps_router_logits`."""
        logits, self._router_logits = self._router_logits, ()
        return router_losses(self.decoder, logits, batch.lengths)

    def _run(self, network: Any, **inputs: Any) -> Any:
        if not (self.keeps_router_logits and torch.is_grad_enabled()):
            self._router_logits = ()
            return network(**inputs, use_cache=False)
        output = network(**inputs, use_cache=False, output_router_logits=True)
        self._router_logits = output.router_logits
        return output

    def _head_in_chunks(self, hidden: Tensor, targets: Tensor, per_token: PerToken) -> Tensor:
        """Hold one chunk's logits at a time: all but the last are recomputed going backward."""

        def head(hidden: Tensor, targets: Tensor) -> Tensor:
            return per_token(self.logits(hidden), targets)

        chunks = (tensor.split(TOKENS_PER_LOGIT_CHUNK) for tensor in (hidden, targets))
        *earlier, last = zip(*chunks, strict=True)
        results = [checkpoint(head, *chunk, use_reentrant=False) for chunk in earlier]
        return torch.cat([*results, head(*last)])

    def _padded_logits(self, batch: PackedBatch) -> Tensor:
        rows = list(batch.input_ids.split(batch.lengths))
        is_real = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
        inputs = self.inputs(pad_sequence(rows, batch_first=True), batch.images)
        row, column = is_real.nonzero()[batch.predict_at].T
        with head_only_at(self.causal_lm.get_output_embeddings(), row, column):
            logits = self._run(self.network, **inputs, attention_mask=is_real).logits
        self._router_logits = [layer[is_real.flatten().bool()] for layer in self._router_logits]
        return logits[0].float()
