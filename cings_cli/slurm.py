"""SLURM jobs in which Lightning would wait for tasks that nobody starts."""

import os

from lightning.pytorch import Trainer
from lightning.pytorch.plugins.environments import SLURMEnvironment

from cings.errors import CingsError


def start_own_ranks_in_a_single_task() -> None:
    """Where this variable is set, Lightning takes each task for one rank and starts no others."""
    if os.environ.get("SLURM_NTASKS") == "1":
        del os.environ["SLURM_NTASKS"]


def require_a_task_for_each_rank(trainer: Trainer) -> None:
    is_slurms = isinstance(getattr(trainer.strategy, "cluster_environment", None), SLURMEnvironment)
    ranks = trainer.num_nodes * trainer.num_devices
    if is_slurms and trainer.world_size != ranks:
        raise CingsError(
            f"SLURM has {trainer.world_size} tasks, and --trainer.devices and .num_nodes ask for "
            f"{ranks} ranks. Use srun with one task for each GPU or, on one node, --ntasks=1."
        )
