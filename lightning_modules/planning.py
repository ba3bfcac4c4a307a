"""Estimates a run's memory on a Trainer's devices, and chooses between DDP and FSDP by it."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from lightning.pytorch import Trainer

from cings.models.budget import Budget
from cings.models.memory import Workload, stored_bytes
from cings.runtime.devices import device_memory, host_memory
from cings.runtime.precision import autocast_dtype
from cings.runtime.storage import readable_size
from lightning_modules.text import TextModule

logger = logging.getLogger("cings")


def trainer_that_fits(
    build: Callable[..., Trainer], model: TextModule, fitting: bool, is_automatic: bool, tokens: int
) -> Trainer:
    """`tokens` are those of a micro-batch. Only a built Trainer knows its devices."""
    trainer = build()
    budget, work = budget_of(trainer, model, fitting), workload_of(trainer, model, fitting, tokens)
    can_shard = trainer.precision != "16-mixed" and not model.source.bits
    if is_automatic and trainer.world_size > 1 and can_shard:
        crowding = host_shortage(budget, trainer.num_devices) if fitting else ""
        if reason := budget.describe(work) if budget.is_tight(work) else crowding:
            logger.info("%s, so it is sharded over %d devices.", reason, trainer.world_size)
            trainer = build(strategy="fsdp")
    # What cannot fit whatever its rows is refused now, before any of them are downloaded.
    if not budget.fits(workload_of(trainer, model, fitting)):
        budget.require_fit(workload_of(trainer, model, fitting, tokens))
    return trainer


def budget_of(trainer: Any, model: TextModule, fitting: bool) -> Budget:
    stated = getattr(trainer, "device_memory_gb", None)
    room = (
        stated * 1e9 if stated else device_memory(trainer.strategy.root_device, trainer.num_devices)
    )
    return Budget(partial(model.outline, str(trainer.precision), fitting), room)


def workload_of(trainer: Trainer, model: TextModule, fitting: bool, tokens: int = 0) -> Workload:
    return Workload(
        tokens=tokens,
        supervised_tokens=tokens,
        compute_bytes=autocast_dtype(str(trainer.precision)).itemsize,
        ranks=trainer.world_size,
        shards=getattr(trainer.strategy, "shards", None),
        cpu_offload=getattr(trainer.strategy, "cpu_offload", False),
        can_offload=trainer.strategy.root_device.type == "cuda",
        recomputed=model.activation_checkpointing,
        trains=fitting,
    )


def host_shortage(budget: Budget, copies: int) -> str:
    """Empty if the host can hold so many copies of the model."""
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
