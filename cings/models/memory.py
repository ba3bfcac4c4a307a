"""Estimates the tensors that one device holds at the peak of a training step.

`docs/reference/scaling.md` derives the terms, and compares them with measured runs.
"""

from dataclasses import astuple, dataclass

from torch import nn

from cings.models.language_model import TOKENS_PER_LOGIT_CHUNK, LanguageModel
from cings.models.quantization import weights_in

_FP32 = 4


@dataclass(frozen=True)
class Workload:
    """`tokens` and `supervised_tokens` are those of one micro-batch."""

    tokens: int
    supervised_tokens: int
    compute_bytes: int
    ranks: int = 1
    shards: int | None = None  # None without FSDP
    cpu_offload: bool = False
    can_offload: bool = False
    recomputed: bool = False
    trains: bool = True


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
    if not work.trains:  # The KV cache follows the batch, which the user can make smaller.
        return Memory(state, 0, 0, 0)
    vocabulary = model.causal_lm.config.get_text_config().vocab_size
    positions = min(work.supervised_tokens, TOKENS_PER_LOGIT_CHUNK if model.packed else work.tokens)
    logits = 3 * _FP32 * positions * vocabulary  # log-probabilities, and two gradients
    return Memory(state, _working_copies(model, work), _activations(model, work), logits)


def count_weights(module: nn.Module, trained: bool = False) -> int:
    return sum(weights_in(w) for w in module.parameters() if w.requires_grad or not trained)


def stored_bytes(module: nn.Module) -> int:
    return sum(weight.numel() * weight.element_size() for weight in module.parameters())


def _working_copies(model: LanguageModel, work: Workload) -> float:
    if work.shards is None:
        wider = (w for w in model.causal_lm.parameters() if w.element_size() > work.compute_bytes)
        casts = work.compute_bytes * sum(weight.numel() for weight in wider)
        ddp_buckets = _FP32 * count_weights(model, trained=True) if work.ranks > 1 else 0
        return casts + ddp_buckets

    def in_use(trained: bool) -> int:
        """Outside the blocks, and in two of them: one runs while the next is fetched."""
        blocks = [count_weights(block, trained) for block in model.blocks]
        others = sum(blocks) + count_weights(model.unsharded_parts, trained)
        return count_weights(model, trained) - others + 2 * max(blocks)

    # Gathered weights; and their gradients, as computed and in fp32 for the reduction.
    return work.compute_bytes * in_use(False) + (work.compute_bytes + _FP32) * in_use(True)


def _activations(model: LanguageModel, work: Workload) -> float:
    config = model.causal_lm.config.get_text_config()
    width, layers = config.hidden_size, len(model.blocks)
    inner = getattr(config, "intermediate_size", None) or 4 * width
    if experts := getattr(config, "num_experts_per_tok", None):
        inner = experts * getattr(config, "moe_intermediate_size", inner)
    per_block = (24 + 4 * work.compute_bytes) * width + 4 * work.compute_bytes * inner
    if work.recomputed:
        return work.tokens * (layers * _FP32 * width + 2 * per_block)
    return work.tokens * (layers + 1) * per_block
