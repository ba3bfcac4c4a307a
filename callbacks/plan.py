"""Says what a run will do and need, and refuses it before the weights load if it cannot fit."""

import logging
from dataclasses import replace

from lightning.pytorch import Callback, LightningModule, Trainer

from cings.models.memory import count_weights
from lightning_modules import TextModule
from lightning_modules.planning import budget_of, host_shortage, workload_of

logger = logging.getLogger("cings")


class Plan(Callback):
    """With `is_automatic`, a run that would not fit otherwise recomputes its activations."""

    def __init__(self, is_automatic: bool = False) -> None:
        self._is_automatic = is_automatic

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage != "fit":
            return
        model = TextModule.of(trainer)
        data = model.datamodule.epoch
        budget = replace(budget_of(trainer, model, fitting=True), longest_row=data.longest_row)
        work = workload_of(trainer, model, fitting=True, tokens=data.micro_batch_tokens)
        supervised = round(data.micro_batch_tokens * data.supervised_tokens / data.tokens)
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
        module = TextModule.of(trainer)
        model, data = module.language_model, module.datamodule.epoch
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
            f"optimizer, {_gb(memory.activations + memory.logits)} for a micro-batch of "
            f"{work.tokens:,} tokens",
        }
        logger.info("%s", "\n".join(f"  {name:10} {text}" for name, text in lines.items()))


def _gb(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
