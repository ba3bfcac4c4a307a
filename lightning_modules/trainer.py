"""The Trainer of the command line."""

from pathlib import Path
from typing import Any, Literal

from lightning.pytorch import Trainer as LightningTrainer
from lightning.pytorch.loggers import TensorBoardLogger

from cings.errors import CingsError
from cings.runs.folder import RunFolder
from cings.runtime.devices import default_device_type, require_kernels
from cings.runtime.precision import resolve_precision
from lightning_modules.fsdp import FsdpStrategy
from lightning_modules.slurm import adapt_to_slurm, require_a_task_for_each_rank
from lightning_modules.trainer_options import STRATEGIES, refuse_sharding_in, refuse_unsupported

Precision = Literal["auto", "32-true", "32", 32, "bf16-mixed", "bf16", "16-mixed", "16", 16]
# The parser tries a union's members in order, and 1 is a batch where 1.0 is all of them. Lightning
# says `Optional[Union[int, float]]`, which typing's cache may hand back in the other order.
_CountOrShare = int | float | None

DEFAULTS = {"enable_model_summary": False, "log_every_n_steps": 1, "num_sanity_val_steps": 0}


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
            kwargs["logger"] = TensorBoardLogger(folder, "", "", default_hp_metric=False)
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
