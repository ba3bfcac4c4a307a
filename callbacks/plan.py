"""Says what a run will do and need, before its first step."""

import logging

import psutil
import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from cings.models.memory import Workload, count_weights, estimate_memory
from cings.precision import autocast_dtype
from cings.protocols import data_of, model_of

logger = logging.getLogger("cings")


class Plan(Callback):
    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        model, data = model_of(trainer).language_model, data_of(trainer).training
        share = data.supervised_tokens / data.tokens
        work = Workload(
            tokens=data.pass_tokens,
            supervised_tokens=round(share * data.pass_tokens),
            compute_bytes=autocast_dtype(str(trainer.precision)).itemsize,
            processes=trainer.world_size,
            shards=getattr(trainer.strategy, "shards", None),
            cpu_offload=getattr(trainer.strategy, "cpu_offload", False),
        )
        memory, available = estimate_memory(model, work), _memory_per_process(trainer)
        sharding = f", in {work.shards} shards" if work.shards else ""
        lines = {
            "rows": f"{data.rows:,}",
            "tokens": f"{data.tokens:,} in an epoch, {share:.1%} of them supervised",
            "steps": f"{trainer.estimated_stepping_batches:,}",
            "trainable": f"{count_weights(model, trained=True):,} of {count_weights(model):,} "
            f"parameters, in {trainer.precision}",
            "devices": f"{trainer.world_size} ({trainer.strategy.root_device.type}){sharding}",
            "memory": f"an estimated {_gb(memory.total)} of tensors per device, of "
            f"{_gb(available)}: {_gb(memory.state + memory.working_copies)} for weights and "
            f"optimizer, {_gb(memory.activations + memory.logits)} for a pass of "
            f"{work.tokens:,} tokens",
        }
        logger.info("%s", "\n".join(f"  {name:10} {text}" for name, text in lines.items()))
        if memory.total > available:
            logger.warning("That will probably not fit. %s", memory_advice(trainer))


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


def _memory_per_process(trainer: Trainer) -> float:
    device = trainer.strategy.root_device
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return psutil.virtual_memory().total / trainer.num_devices


def _gb(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
