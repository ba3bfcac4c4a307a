"""Keeps every rank alive until the first has written its results."""

from typing import Any

import torch.distributed as dist
from lightning.pytorch import Callback, LightningModule, Trainer

from cings.runtime.ranks import FOREVER


class LastBarrier(Callback):
    """A launcher may kill the other ranks once one has ended, as `srun --wait` does."""

    def __init__(self) -> None:
        self._group: Any = None

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if trainer.world_size > 1:  # Making a group takes all ranks, so it cannot wait for the end.
            self._group = dist.new_group(backend="gloo", timeout=FOREVER)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if self._group is not None:
            dist.barrier(self._group)
            dist.destroy_process_group(self._group)
            self._group = None
