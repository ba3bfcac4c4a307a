"""The Trainer of the command line, and the options of any Trainer that would make a run wrong."""

import os
from pathlib import Path
from typing import Any, Literal

from lightning.pytorch import Trainer as LightningTrainer
from lightning.pytorch.callbacks import GradientAccumulationScheduler
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.environments import SLURMEnvironment, TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy, DeepSpeedStrategy, SingleDeviceStrategy
from lightning.pytorch.strategies.launchers import _MultiProcessingLauncher
from torch.utils.tensorboard import SummaryWriter

from cings.errors import CingsError
from cings.runs.folder import RunFolder
from cings.runtime.devices import default_device_type, require_kernels, resolve_precision
from lightning_modules.fsdp import FsdpStrategy

STRATEGIES = "--trainer.strategy can be auto, ddp or fsdp."

Precision = Literal["auto", "32-true", "32", 32, "bf16-mixed", "bf16", "16-mixed", "16", 16]
# The parser tries a union's members in order, and 1 is a batch where 1.0 is all of them. Lightning
# says `Optional[Union[int, float]]`, which typing's cache may hand back in the other order.
_CountOrShare = int | float | None

DEFAULTS = {"enable_model_summary": False, "log_every_n_steps": 1, "num_sanity_val_steps": 0}


def adapt_to_slurm() -> None:
    """Lets a single SLURM task start its own ranks, and refuses a job that would hang."""
    if os.environ.get("SLURM_NTASKS") == "1":
        del os.environ["SLURM_NTASKS"]
    is_slurms = SLURMEnvironment.detect() and not TorchElasticEnvironment.detect()
    if is_slurms and "SLURM_NTASKS_PER_NODE" not in os.environ:
        raise CingsError("Use --ntasks-per-node, with one task for each GPU, or else --ntasks=1.")


def require_a_task_for_each_rank(trainer: LightningTrainer) -> None:
    is_slurms = isinstance(getattr(trainer.strategy, "cluster_environment", None), SLURMEnvironment)
    ranks = trainer.num_nodes * trainer.num_devices
    if is_slurms and trainer.world_size != ranks:
        raise CingsError(
            f"SLURM has {trainer.world_size} tasks, and --trainer.devices and .num_nodes ask for "
            f"{ranks} ranks. Use srun with one task for each GPU or, on one node, --ntasks=1."
        )


def refuse_unsupported(trainer: LightningTrainer) -> None:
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


class _LateWriter(SummaryWriter):
    """Opens its file at the first event.

    Lightning asks for the writer before the rows are checked, and a refused run must leave no file.
    """

    _is_built = False

    def __init__(self, folder: Path) -> None:
        super().__init__(str(folder))
        self._is_built = True

    def _get_file_writer(self) -> Any:
        return super()._get_file_writer() if self._is_built else None


def _tensorboard_logger(folder: Path) -> TensorBoardLogger:
    logger = TensorBoardLogger(folder, "", "", default_hp_metric=False)
    logger._experiment = _LateWriter(folder)
    return logger


class Trainer(LightningTrainer):
    def __init__(
        self,
        *,
        precision: Precision = "auto",
        cpu_offload: bool = False,
        hybrid_sharding: bool = False,
        limit_train_batches: _CountOrShare = None,
        limit_val_batches: _CountOrShare = None,
        limit_test_batches: _CountOrShare = None,
        limit_predict_batches: _CountOrShare = None,
        device_memory_gb: float | Literal["inf"] | None = None,
        **kwargs: Any,
    ) -> None:
        """Lightning's Trainer, with automatic precision, our FSDP, and logs in the run folder.

        Args:
            precision: auto is bf16-mixed where the hardware has bf16, and 32-true elsewhere.
                Trained weights are always fp32, since 16 bits would round small steps away.
            cpu_offload: With strategy fsdp, keep weights, gradients and optimizer on the host.
            hybrid_sharding: With strategy fsdp, shard within each node and replicate across them.
            limit_train_batches: Train on this many batches an epoch, or on this share of them.
            limit_val_batches: The same, for validation.
            limit_test_batches: The same, for `test`.
            limit_predict_batches: The same, for `predict`.
            device_memory_gb: Plan for devices of this size, not of their own. With inf, a run is
                never sharded, recomputed or refused because of the estimate.
        """
        self.device_memory_gb = None if device_memory_gb is None else float(device_memory_gb)
        if self.device_memory_gb is not None and not self.device_memory_gb > 0:
            raise CingsError(f"--trainer.device_memory_gb must be above 0, not {device_memory_gb}.")
        accelerator = str(kwargs.get("accelerator", "auto"))
        device_type = accelerator if accelerator in ("cpu", "mps") else default_device_type()
        resolved: Any = resolve_precision(str(precision), device_type)
        strategy = str(kwargs.get("strategy")).lower()
        if strategy == "fsdp":
            refuse_sharding_in(resolved)
            kwargs["strategy"] = FsdpStrategy(cpu_offload, hybrid_sharding)
        elif "fsdp" in strategy and not isinstance(kwargs["strategy"], FsdpStrategy):
            raise CingsError(f"{STRATEGIES} To offload, add --trainer.cpu_offload true.")
        elif cpu_offload or hybrid_sharding:
            option = "cpu_offload" if cpu_offload else "hybrid_sharding"
            raise CingsError(f"--trainer.{option} needs --trainer.strategy fsdp.")
        if kwargs.get("logger") in (None, True) and not kwargs.get("barebones"):
            folder = RunFolder(Path(kwargs.get("default_root_dir") or ".")).tensorboard
            kwargs["logger"] = _tensorboard_logger(folder)
        for option, value in DEFAULTS.items():
            kwargs.setdefault(option, value)
        adapt_to_slurm()
        super().__init__(
            precision=resolved,
            limit_train_batches=limit_train_batches,
            limit_val_batches=limit_val_batches,
            limit_test_batches=limit_test_batches,
            limit_predict_batches=limit_predict_batches,
            **kwargs,
        )
        refuse_unsupported(self)
        require_a_task_for_each_rank(self)
        require_kernels(self.strategy.root_device)
