"""Refuses the options of any Trainer under which a run would be silently wrong."""

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import GradientAccumulationScheduler
from lightning.pytorch.strategies import DDPStrategy, DeepSpeedStrategy, SingleDeviceStrategy
from lightning.pytorch.strategies.launchers import _MultiProcessingLauncher

from cings.errors import CingsError
from lightning_modules.fsdp import FsdpStrategy

STRATEGIES = "--trainer.strategy can be auto, ddp or fsdp."


def refuse_unsupported(trainer: Trainer) -> None:
    strategy, precision = trainer.strategy, trainer.precision
    schedules = [one for one in trainer.callbacks if isinstance(one, GradientAccumulationScheduler)]  # type: ignore[attr-defined]
    if trainer.accumulate_grad_batches != 1 or schedules:
        raise CingsError(
            "Accumulation is derived: set --data.global_batch_size, "
            "not --trainer.accumulate_grad_batches."
        )
    for option in ("val_check_interval", "check_val_every_n_epoch"):
        if (interval := getattr(trainer, option)) is not None and not interval > 0:
            raise CingsError(f"--trainer.{option} must be above 0, not {interval}.")
    is_known = isinstance(strategy, SingleDeviceStrategy | DDPStrategy | FsdpStrategy)
    if not is_known or isinstance(strategy, DeepSpeedStrategy):  # which is a kind of DDP
        raise CingsError(
            f"{STRATEGIES} From Python, shard with strategy=lightning_modules.FsdpStrategy()."
        )
    if isinstance(strategy.launcher, _MultiProcessingLauncher):
        raise CingsError(
            f"{STRATEGIES} Ranks that are spawned or forked cannot hand the model back, "
            "so use one device in a notebook, and a script for several."
        )
    if precision not in ("32-true", "bf16-mixed", "16-mixed"):
        raise CingsError(
            f"--trainer.precision can be 32, bf16-mixed or 16-mixed, not {precision}. "
            "Trained weights stay in fp32, since 16 bits would round small steps away."
        )
    if isinstance(strategy, FsdpStrategy):
        refuse_sharding_in(precision)


def refuse_sharding_in(precision: str) -> None:
    if precision == "16-mixed":
        raise CingsError("fsdp needs --trainer.precision bf16-mixed or 32, not 16.")
