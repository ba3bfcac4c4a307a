"""Says what a run will do and need, and refuses it before the weights load if it cannot fit."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from cings.models.budget import Budget
from cings.models.memory import Workload, count_weights, stored_bytes
from cings.protocols import Model, data_of, model_of
from cings.runtime.devices import device_memory, host_memory
from cings.runtime.precision import autocast_dtype
from cings.runtime.storage import readable_size

logger = logging.getLogger("cings")


class Plan(Callback):
    """With `is_automatic`, a run that would not fit otherwise recomputes its activations."""

    def __init__(self, is_automatic: bool = False) -> None:
        self._is_automatic = is_automatic

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        model, data = model_of(trainer), data_of(trainer).training
        budget = replace(budget_of(trainer, model, fitting=True), longest_row=data.longest_row)
        work = workload_of(trainer, model, fitting=True, tokens=data.pass_tokens)
        supervised = round(data.pass_tokens * data.supervised_tokens / data.tokens)
        work = replace(work, supervised_tokens=supervised)
        if self._is_automatic and not work.recomputed and budget.is_tight(work):
            logger.info("%s, so it recomputes its activations.", budget.describe(work))
            model.activation_checkpointing = True
            work = replace(work, recomputed=True)
        budget.require_fit(work)
        # Under FSDP a node's ranks load in turn, and otherwise all at once.
        if shortage := host_shortage(budget, 1 if work.shards else trainer.num_devices):
            logger.warning("%s.", shortage)
        self._memory, self._work, self._room = budget.estimate(work), work, budget.device_bytes

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        model, data = model_of(trainer).language_model, data_of(trainer).training
        memory, work = self._memory, self._work
        share = data.supervised_tokens / data.tokens
        sharding = f", in {work.shards} shards" if work.shards else ""
        lines = {
            "rows": f"{data.rows:,}",
            "tokens": f"{data.tokens:,} in an epoch, {share:.1%} of them supervised",
            "steps": f"{trainer.estimated_stepping_batches:,}",
            "trainable": f"{count_weights(model, trained=True):,} of {count_weights(model):,} "
            f"parameters, in {trainer.precision}",
            "devices": f"{trainer.world_size} ({trainer.strategy.root_device.type}){sharding}",
            "memory": f"an estimated {_gb(memory.total)} of tensors per device, of "
            f"{_gb(self._room)}: {_gb(memory.state + memory.working_copies)} for weights and "
            f"optimizer, {_gb(memory.activations + memory.logits)} for a pass of "
            f"{work.tokens:,} tokens",
        }
        logger.info("%s", "\n".join(f"  {name:10} {text}" for name, text in lines.items()))


def budget_of(trainer: Any, model: Model, fitting: bool) -> Budget:
    stated = getattr(trainer, "device_memory_gb", None)
    room = (
        stated * 1e9 if stated else device_memory(trainer.strategy.root_device, trainer.num_devices)
    )
    return Budget(partial(model.outline, str(trainer.precision), fitting), room)


def workload_of(trainer: Trainer, model: Model, fitting: bool, tokens: int = 0) -> Workload:
    return Workload(
        tokens=tokens,
        supervised_tokens=tokens,
        compute_bytes=autocast_dtype(str(trainer.precision)).itemsize,
        processes=trainer.world_size,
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


def _gb(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
