"""Estimates the tensors that one device holds at the peak of a training step.

`docs/reference/scaling.md` has the terms, and `docs/performance.md` compares them with runs.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Self

from torch import nn
from transformers import PreTrainedConfig

from cings.errors import CingsError
from cings.models.language_model import LanguageModel, logit_chunk_size
from cings.models.lora import Lora
from cings.models.quantization import weights_in
from cings.runtime.storage import readable_size

_FP32 = 4

# The estimate counts tensors alone, so what can be saved for free is saved above this share.
COMFORTABLE_SHARE = 0.85
_SIZE_STEP = 256  # So that a little more or less free memory gives the same micro-batches.
_PAPERS_LORA = Lora(16, 32, 0.05, None)
_MOST_DEVICES = 1024
_RECOMPUTE = " --model.activation_checkpointing true"


@dataclass(frozen=True)
class Workload:
    """`tokens` are those that one micro-batch computes, which are `computed_share` of its rows'."""

    tokens: int
    supervised_share: float
    compute_bytes: int
    ranks: int = 1
    shards: int | None = None  # None without FSDP
    cpu_offload: bool = False
    can_offload: bool = False
    recomputed: bool = False
    trains: bool = True
    keeps_copies: bool = False  # of all the weights through a step: cast once, or gathered once
    longest_row: int = 0
    computed_share: float = 1.0

    def with_tokens(self, tokens: int) -> Self:
        return replace(self, tokens=tokens)


@dataclass(frozen=True)
class Memory:
    """In bytes. `state` is the weights, their gradients and AdamW's two moments."""

    state: float
    working_copies: float
    activations: float
    logits: float

    @property
    def total(self) -> float:
        return sum(astuple(self))


def estimate_memory(model: LanguageModel, work: Workload) -> Memory:
    """Needs only shapes, so the model may be on the meta device."""
    whole = stored_bytes(model.unsharded_parts)
    for_training = 3 * _FP32 * count_weights(model, trained=True) if work.trains else 0
    divisible = stored_bytes(model) - whole + for_training
    state = whole + (0 if work.cpu_offload else divisible / (work.shards or 1))
    if not work.trains:  # Answering takes as many rows at once as the rest has room for.
        return Memory(state, 0, 0, 0)
    vocabulary = model.causal_lm.config.get_text_config().vocab_size
    chunk = logit_chunk_size(work.tokens) if model.packed else work.tokens
    positions = min(work.supervised_share * work.tokens, chunk)
    logits = 3 * _FP32 * positions * vocabulary  # log-probabilities, and two gradients
    return Memory(state, _working_copies(model, work), _activations(model, work), logits)


def decoding_bytes(model: LanguageModel, positions: int) -> int:
    """What one row holds while it is answered: its keys and values, and its logits."""
    config = model.causal_lm.config.get_text_config()
    _, key_heads, head_size = _heads(config)
    # Moving rows within the cache copies one layer of it.
    cache = 2 * (len(model.blocks) + 1) * key_heads * head_size * model.compute_dtype.itemsize
    return positions * cache + 4 * _FP32 * config.vocab_size


def prefill_bytes(model: LanguageModel, longest_row: int) -> float:
    """For each token of a pass without gradients, which holds one block's activations."""
    return _block_bytes(model, model.compute_dtype.itemsize, longest_row)


def count_weights(module: nn.Module, trained: bool = False) -> int:
    return sum(weights_in(w) for w in module.parameters() if w.requires_grad or not trained)


def stored_bytes(module: nn.Module) -> int:
    return sum(weight.numel() * weight.element_size() for weight in module.parameters())


def _working_copies(model: LanguageModel, work: Workload) -> float:
    def in_use(trained: bool) -> int:
        """Outside the blocks, and in two of them: one runs while the next is fetched."""
        blocks = [count_weights(block, trained) for block in model.blocks]
        others = sum(blocks) + count_weights(model.unsharded_parts, trained)
        return count_weights(model, trained) - others + 2 * max(blocks)

    if work.shards:
        # Gathered weights; and their gradients, as computed and in fp32 for the reduction.
        gathered = count_weights(model.network) if work.keeps_copies else in_use(False)
        return work.compute_bytes * gathered + (work.compute_bytes + _FP32) * in_use(True)

    wider = sum(
        w.numel() for w in model.network.parameters() if w.element_size() > work.compute_bytes
    )
    cast = wider if work.keeps_copies or not work.recomputed else min(wider, in_use(False))
    # The head's and the embedding's gradients are whole tensors, before they are added up.
    tables = 2 * _FP32 * count_weights(model.causal_lm.get_output_embeddings(), trained=True)
    ddp_buckets = _FP32 * count_weights(model, trained=True) if work.ranks > 1 else 0
    return work.compute_bytes * cast + tables + ddp_buckets


def _activations(model: LanguageModel, work: Workload) -> float:
    width, layers = model.causal_lm.config.get_text_config().hidden_size, len(model.blocks)
    per_block = _block_bytes(model, work.compute_bytes, work.longest_row)
    if work.computed_share < 1:  # Attention copies a shared prefix's keys and values for each row.
        _, key_heads, head_size = _heads(model.causal_lm.config.get_text_config())
        per_block += 2 * work.compute_bytes * key_heads * head_size / work.computed_share
    if work.recomputed:
        return work.tokens * (layers * _FP32 * width + 2 * per_block)
    return work.tokens * (layers + 1) * per_block


def _block_bytes(model: LanguageModel, compute_bytes: int, longest_row: int) -> float:
    """What one block keeps of one token for the backward pass."""
    config = model.causal_lm.config.get_text_config()
    width, (heads, key_heads, head_size) = config.hidden_size, _heads(config)
    parts = dict(model.blocks[0].named_modules())
    kinds = {name: type(part).__name__ for name, part in parts.items()}

    head_norms = {"q_norm": heads * head_size, "k_norm": key_heads * head_size}
    norms = (name.rpartition(".")[2] for name, kind in kinds.items() if kind.endswith("Norm"))
    total = (2 * _FP32 + compute_bytes) * sum(head_norms.get(name, width) for name in norms)

    total += 4 * compute_bytes * heads * head_size
    has_sinks = any(hasattr(part, "sinks") for part in parts.values())
    if has_sinks or getattr(config, "attn_logit_softcapping", None):  # No fused kernel has those.
        total += 3 * _FP32 * heads * longest_row

    inner = getattr(config, "intermediate_size", None) or 4 * width
    if experts := getattr(config, "num_experts_per_tok", None):
        inner = experts * (getattr(config, "moe_intermediate_size", inner) + width // 2)
    is_stepwise = "NewGELUActivation" in kinds.values()  # and keeps each step, in fp32
    total += (6 * _FP32 if is_stepwise else 4 * compute_bytes) * inner

    adapted = (part for part in parts.values() if hasattr(part, "lora_A"))
    return total + compute_bytes * sum(getattr(part, "in_features", 0) for part in adapted)


def _heads(config: PreTrainedConfig) -> tuple[int, int, int]:
    """How many there are for queries and for keys, and the size of each."""
    heads = getattr(config, "num_attention_heads", None) or 1
    size = getattr(config, "head_dim", None) or config.hidden_size // heads
    return heads, getattr(config, "num_key_value_heads", None) or heads, size


@dataclass(frozen=True)
class Budget:
    """`meta_model` gives the run's model on the meta device, or that model with the given LoRA."""

    meta_model: Callable[[Lora | None], LanguageModel]
    device_bytes: float

    @cached_property
    def model(self) -> LanguageModel:
        return self.meta_model(None)

    def estimate(self, work: Workload) -> Memory:
        return estimate_memory(self.model, work)

    def fits(self, work: Workload) -> bool:
        return self.estimate(work).total <= self.device_bytes

    def is_tight(self, work: Workload) -> bool:
        return self.estimate(work).total > COMFORTABLE_SHARE * self.device_bytes

    def with_largest_micro_batch(self, work: Workload) -> Workload:
        """The workload with the largest micro-batch that fits, down to its longest row."""
        sizes = [*range(_SIZE_STEP, work.tokens, _SIZE_STEP), work.tokens]
        # Where the weights alone are a tight fit, it takes half of what they leave.
        fixed = self.estimate(work.with_tokens(0)).total
        room = max(COMFORTABLE_SHARE * self.device_bytes, (fixed + self.device_bytes) / 2)
        fitting = bisect_right(sizes, room, key=lambda n: self.estimate(work.with_tokens(n)).total)
        return work.with_tokens(max([work.longest_row, *sizes[:fitting]]))

    def describe(self, work: Workload) -> str:
        needed, held = map(readable_size, (self.estimate(work).total, self.device_bytes))
        return f"This run needs an estimated {needed} on each device, which has {held}"

    def require_fit(self, work: Workload) -> None:
        if self.fits(work):
            return
        shards = f", even in {work.shards} shards" if work.shards else ""
        remedies = [f"  {remedy}" for remedy in self._remedies(work)]
        raise CingsError(
            "\n".join(
                [
                    f"{self.describe(work)}{shards}.",
                    *(["Each of these would make it fit:", *remedies] if remedies else []),
                    "If the estimate is wrong, set --trainer.device_memory_gb higher, or to inf.",
                ]
            )
        )

    def _remedies(self, work: Workload) -> Iterator[str]:
        """Options that would save memory. Those that keep the result come first."""
        lean = replace(work, recomputed=True)
        recomputing = _RECOMPUTE if work.trains else ""
        if recomputing and self.fits(lean):
            yield recomputing.strip()
        shortest = work.with_tokens(work.longest_row)
        if 0 < shortest.tokens < work.tokens and self.fits(shortest):
            yield f"--data.micro_batch_tokens {shortest.tokens}"

        counts = [work.ranks, *(2**power for power in range(_MOST_DEVICES.bit_length()))]
        sharded = (replace(lean, ranks=n, shards=n) for n in counts if n >= work.ranks)
        enough = next((one.shards for one in sharded if not self.is_tight(one)), None)
        if enough not in (None, 1, work.shards):
            yield f"--trainer.strategy fsdp{recomputing}, on {enough} devices"
        offloaded = replace(lean, shards=work.ranks, cpu_offload=True)
        if work.can_offload and self.fits(offloaded):
            host = readable_size(self.estimate(replace(work, shards=1, cpu_offload=False)).state)
            yield (
                f"--trainer.strategy fsdp --trainer.cpu_offload true{recomputing}, "
                f"with {host} more on the hosts"
            )
        trains_all = work.trains and all(w.requires_grad for w in self.model.network.parameters())
        if trains_all and self._fits_with_lora(lean):
            yield f"--config configs/lora.yaml{recomputing}, which changes the result"

    def _fits_with_lora(self, work: Workload) -> bool:
        try:
            return estimate_memory(self.meta_model(_PAPERS_LORA), work).total <= self.device_bytes
        except CingsError:  # peft is not installed, or does not know the architecture
            return False
