"""Fits a run to a Trainer's devices: DDP or FSDP, the micro-batch, recomputing and compiling."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from lightning.pytorch import Trainer

from cings.batches.prompt_builder import Suite
from cings.batches.steps import USUAL_MICRO_BATCH_TOKENS, EpochSummary
from cings.models.architecture import has_experts
from cings.models.blocks import compiling_pays
from cings.models.language_model import LanguageModel
from cings.models.lora import Lora
from cings.models.memory import Budget, Workload, count_weights, stored_bytes
from cings.models.source import ModelSource
from cings.models.vision.pretrained import PretrainedVlm, PretrainedVlmSource
from cings.runtime.devices import autocast_dtype, device_memory, free_memory, host_memory
from cings.runtime.distributed import Rank
from cings.runtime.storage import readable_size

logger = logging.getLogger("cings")

_LARGEST_MICRO_BATCH = 2**17  # Beyond it, a wide MLP's tensors would need 64-bit indices.


class Planned(Protocol):
    """What planning needs of a module. None leaves an option to the plan."""

    activation_checkpointing: bool | None
    compile_option: bool | None

    @property
    def source(self) -> ModelSource: ...

    def meta_model(
        self, precision: str, fitting: bool, lora: Lora | None = None
    ) -> LanguageModel: ...


@dataclass(frozen=True)
class TrainingPlan:
    """The same on all ranks. None of it changes what a run learns.

    `work` has the fullest micro-batch that is expected, and `micro_batch_tokens` is its limit.
    """

    budget: Budget
    work: Workload
    micro_batch_tokens: int
    compiled: bool


def trainer_that_fits(
    build: Callable[..., Trainer], model: Planned, fitting: bool, is_automatic: bool, tokens: int
) -> Trainer:
    """`tokens` are those of a micro-batch. Only a built Trainer knows its devices.

    The ranks cannot yet talk to each other, so this goes by the devices' whole size.
    """
    trainer = build()
    size = device_memory(trainer.strategy.root_device, trainer.num_devices)
    budget = _budget(trainer, model, fitting, stated_memory(trainer) or size)
    work = _workload(trainer, model, fitting, tokens)
    can_shard = trainer.precision != "16-mixed" and not model.source.bits
    if is_automatic and trainer.world_size > 1 and can_shard:
        crowding = host_shortage(budget, trainer.num_devices) if fitting else ""
        if reason := budget.describe(work) if budget.is_tight(work) else crowding:
            logger.info("%s, so it is sharded over %d devices.", reason, trainer.world_size)
            trainer = build(strategy="fsdp")
    # What cannot fit whatever its rows is refused now, before any of them are downloaded.
    if not budget.fits(_workload(trainer, model, fitting, 0)):
        budget.require_fit(_workload(trainer, model, fitting, tokens))
    return trainer


def plan_training(
    trainer: Trainer, model: Planned, epoch: EpochSummary, chosen_tokens: int | None
) -> TrainingPlan:
    """Every rank calls this, before the weights load."""
    device, stated = trainer.strategy.root_device, stated_memory(trainer)
    own = (
        free_memory(device) if device.type == "cuda" else device_memory(device, trainer.num_devices)
    )
    room = -Rank.of(trainer).largest(-own)
    budget = _budget(trainer, model, True, stated or room)
    sizing = replace(budget, device_bytes=room) if stated == math.inf else budget
    # A CPU shares its memory with other programs, and gains nothing from filling it.
    fills_memory = device.type == "cuda" or stated not in (None, math.inf)
    is_whole_vlm = isinstance(model.source, PretrainedVlmSource)
    largest = PretrainedVlm.most_tokens if is_whole_vlm else _LARGEST_MICRO_BATCH
    # A long prefix and its rows need the room, or it would be computed for each part of them.
    usual = USUAL_MICRO_BATCH_TOKENS * (2 if epoch.computed_share < 0.5 else 1)
    most = chosen_tokens or (largest if fills_memory else usual)

    work = replace(
        _workload(trainer, model, True, max(epoch.longest_row, min(most, epoch.largest_share))),
        supervised_share=epoch.supervised_tokens / (epoch.computed_share * epoch.tokens),
        computed_share=epoch.computed_share,
        longest_row=epoch.longest_row,
    )
    least = work if chosen_tokens else work.with_tokens(epoch.longest_row)
    if model.activation_checkpointing is None and budget.is_tight(least):
        if trainer.is_global_zero:
            logger.info("%s, so it recomputes its activations.", budget.describe(least))
        work = replace(work, recomputed=True)
    if not work.shards and not work.recomputed:  # Backward would hold the copies anyway.
        work = replace(work, keeps_copies=True)
    elif fills_memory or not work.shards:
        fewest = chosen_tokens or max(epoch.longest_row, USUAL_MICRO_BATCH_TOKENS)
        keeping = replace(work, keeps_copies=True)
        work = work if sizing.is_tight(keeping.with_tokens(min(fewest, work.tokens))) else keeping
    limit = chosen_tokens or sizing.with_largest_micro_batch(work.with_tokens(most)).tokens
    work = work.with_tokens(max(epoch.longest_row, min(limit, work.tokens)))
    compiled = _compiles(trainer, model, budget.model, *_training_cost(trainer, epoch, limit))
    return TrainingPlan(budget, work, limit, compiled)


def compiles_answering(trainer: Trainer, model: Planned, suite: Suite) -> bool:
    if model.compile_option is not None or trainer.strategy.root_device.type != "cuda":
        return bool(model.compile_option)
    batches = suite.batches(trainer.world_size)
    tokens = sum(len(prompt.tokens.ids) for batch in batches for prompt in batch.prompts)
    passes = sum(batch.limits.answer for batch in batches)  # Some row usually takes them all.
    return _compiles(
        trainer, model, model.meta_model(str(trainer.precision), False), tokens, passes
    )


def stated_memory(trainer: Trainer) -> float | None:
    """In bytes."""
    gigabytes = getattr(trainer, "device_memory_gb", None)
    return gigabytes and gigabytes * 1e9


def _training_cost(trainer: Trainer, epoch: EpochSummary, limit: int) -> tuple[float, float]:
    """The whole run's tokens and passes, so that a resumed run chooses as it first did."""
    epochs = [trainer.max_epochs, trainer.max_steps / epoch.steps]
    length = min((one for one in epochs if one and one > 0), default=0)
    tokens = epoch.computed_share * epoch.tokens
    passes = max(epoch.steps * trainer.world_size, tokens / limit)
    return 3 * length * tokens, 3 * length * passes  # Backward costs two forward passes.


def _compiles(
    trainer: Trainer, model: Planned, meta_model: LanguageModel, tokens: float, passes: float
) -> bool:
    """`tokens` and `passes` go forward, on all ranks together."""
    if model.compile_option is not None:
        return model.compile_option
    flops = 2 * count_weights(meta_model.network) * tokens / trainer.world_size
    block_passes = len(meta_model.blocks) * passes / trainer.world_size
    # The others' blocks would fall apart into many graphs, or need one for each shape.
    is_suited = meta_model.packed and not (has_experts(meta_model.decoder) or model.source.bits)
    pays = is_suited and compiling_pays(trainer.strategy.root_device, flops, block_passes)
    return not Rank.of(trainer).largest(not pays)


def _budget(trainer: Trainer, model: Planned, fitting: bool, room: float) -> Budget:
    return Budget(partial(model.meta_model, str(trainer.precision), fitting), room)


def _workload(trainer: Trainer, model: Planned, fitting: bool, tokens: int) -> Workload:
    return Workload(
        tokens=tokens,
        supervised_share=1,
        compute_bytes=autocast_dtype(str(trainer.precision)).itemsize,
        ranks=trainer.world_size,
        shards=getattr(trainer.strategy, "shards", None),
        cpu_offload=getattr(trainer.strategy, "cpu_offload", False),
        can_offload=trainer.strategy.root_device.type == "cuda",
        recomputed=bool(model.activation_checkpointing),
        trains=fitting,
    )


def host_shortage(budget: Budget, copies: int) -> str:
    """A message if the host cannot hold so many copies of the model, and otherwise nothing."""
    needed, held = copies * stored_bytes(budget.model), host_memory()
    if needed <= held:
        return ""
    sizes = map(readable_size, (needed, held))
    return "Loading takes {} of host memory, and this job has {}".format(*sizes)


def memory_advice(trainer: Trainer) -> str:
    if trainer.state.fn != "fit":
        return (
            "These need less: a lower --data.eval_batch_size, --data.max_length or "
            "--model.max_new_tokens; --trainer.strategy fsdp on several devices."
        )
    return (
        "These need less, and give the same result: a lower --data.micro_batch_tokens; "
        "--model.activation_checkpointing true; --trainer.strategy fsdp on several devices, with "
        "--trainer.cpu_offload true if need be; in validation, a lower --data.eval_batch_size. "
        "These change the result: --config configs/lora.yaml; a lower --data.max_length."
    )
