"""Says what a run will do and need, and refuses it before the weights load if it cannot fit."""

import logging

from lightning.pytorch import LightningModule, Trainer

from cings.models.memory import count_weights
from lightning_modules.base import BaseModule, RunCallback
from lightning_modules.planning import TrainingPlan, host_shortage

logger = logging.getLogger("cings")


class Plan(RunCallback):
    def before_weights(self, trainer: Trainer, module: BaseModule, stage: str) -> None:
        if stage != "fit" or not (plan := module.plan):
            return
        plan.budget.require_fit(plan.work)
        # Under FSDP a node's ranks load in turn, and otherwise all at once.
        if shortage := host_shortage(plan.budget, 1 if plan.work.shards else trainer.num_devices):
            logger.warning("%s.", shortage)

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module = BaseModule.of(trainer)
        model, data, plan = module.model, module.epoch, module.plan
        share = data.supervised_tokens / data.tokens
        computed = (
            f"; with shared prefixes, about {data.computed_share * data.tokens:,.0f} are computed"
        )
        sharding = f", in {plan.work.shards} shards" if plan and plan.work.shards else ""
        lines = {
            "rows": f"{data.rows:,}",
            "tokens": f"{data.tokens:,} in an epoch, {share:.1%} of them supervised"
            + (computed if data.computed_share < 1 else ""),
            "steps": f"{trainer.estimated_stepping_batches:,}",
            "trainable": f"{count_weights(model, trained=True):,} of {count_weights(model):,} "
            f"parameters, in {trainer.precision}",
            "devices": f"{trainer.world_size} ({trainer.strategy.root_device.type}){sharding}",
        }
        if plan:
            lines |= {"passes": _passes(plan), "memory": _memory(plan)}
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


def _memory(plan: TrainingPlan) -> str:
    memory = plan.budget.estimate(plan.work)
    return (
        f"an estimated {_gb(memory.total)} of tensors per device, of "
        f"{_gb(plan.budget.device_bytes)}: {_gb(memory.state + memory.working_copies)} for "
        f"weights and optimizer, {_gb(memory.activations + memory.logits)} for a micro-batch "
        f"of {plan.work.tokens:,} tokens"
    )


def _gb(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
