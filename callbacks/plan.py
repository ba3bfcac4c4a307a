"""Says what a run will do and need, and refuses it before the weights load if it cannot fit."""

import logging

from lightning.pytorch import Callback, LightningModule, Trainer

from cings.models.memory import count_weights
from lightning_modules import TextModule
from lightning_modules.planning import TrainingPlan, host_shortage

logger = logging.getLogger("cings")


class Plan(Callback):
    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage != "fit":
            return
        plan = TextModule.of(trainer).plan
        plan.budget.require_fit(plan.work)
        # Under FSDP a node's ranks load in turn, and otherwise all at once.
        if shortage := host_shortage(plan.budget, 1 if plan.work.shards else trainer.num_devices):
            logger.warning("%s.", shortage)

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module = TextModule.of(trainer)
        model, data, plan = module.language_model, module.datamodule.epoch, module.plan
        memory, work = plan.budget.estimate(plan.work), plan.work
        share = data.supervised_tokens / data.tokens
        computed = (
            f"; with shared prefixes, about {data.computed_share * data.tokens:,.0f} are computed"
        )
        sharding = f", in {work.shards} shards" if work.shards else ""
        lines = {
            "rows": f"{data.rows:,}",
            "tokens": f"{data.tokens:,} in an epoch, {share:.1%} of them supervised"
            + (computed if data.computed_share < 1 else ""),
            "steps": f"{trainer.estimated_stepping_batches:,}",
            "trainable": f"{count_weights(model, trained=True):,} of {count_weights(model):,} "
            f"parameters, in {trainer.precision}",
            "devices": f"{trainer.world_size} ({trainer.strategy.root_device.type}){sharding}",
            "passes": _passes(plan),
            "memory": f"an estimated {_gb(memory.total)} of tensors per device, of "
            f"{_gb(plan.budget.device_bytes)}: {_gb(memory.state + memory.working_copies)} for "
            f"weights and optimizer, {_gb(memory.activations + memory.logits)} for a micro-batch "
            f"of {work.tokens:,} tokens",
        }
        logger.info("%s", "\n".join(f"  {name:10} {text}" for name, text in lines.items()))


def _passes(plan: TrainingPlan) -> str:
    choices = [
        f"up to {plan.micro_batch_tokens:,} tokens each",
        "activations recomputed" if plan.work.recomputed else "activations kept",
        "compiled" if plan.compiled else "not compiled",
    ]
    if plan.work.shards or plan.work.compute_bytes < 4:
        how_often = "once a step" if plan.work.keeps_copies else "block by block"
        choices.append(f"weights {'gathered' if plan.work.shards else 'cast'} {how_often}")
    return ", ".join(choices)


def _gb(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
