"""SLURM jobs in which Lightning would wait for tasks that nobody starts."""

import os

from lightning.pytorch import Trainer
from lightning.pytorch.plugins.environments import SLURMEnvironment, TorchElasticEnvironment

from cings.errors import CingsError


def adapt_to_slurm() -> None:
    """A single task starts its own ranks, which Lightning does only where it sees no tasks."""
    if os.environ.get("SLURM_NTASKS") == "1":
        del os.environ["SLURM_NTASKS"]
    is_slurms = SLURMEnvironment.detect() and not TorchElasticEnvironment.detect()
    if is_slurms and "SLURM_NTASKS_PER_NODE" not in os.environ:
        raise CingsError("Use --ntasks-per-node, with one task for each GPU, or else --ntasks=1.")


def require_a_task_for_each_rank(trainer: Trainer) -> None:
    is_slurms = isinstance(getattr(trainer.strategy, "cluster_environment", None), SLURMEnvironment)
    ranks = trainer.num_nodes * trainer.num_devices
    if is_slurms and trainer.world_size != ranks:
        raise CingsError(
            f"SLURM has {trainer.world_size} tasks, and --trainer.devices and .num_nodes ask for "
            f"{ranks} ranks. Use srun with one task for each GPU or, on one node, --ntasks=1."
        )
