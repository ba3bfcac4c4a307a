"""Checks that all nodes see one run folder, since each writes its own part of the results."""

import uuid

from lightning.pytorch import Callback, LightningModule, Trainer

from cings.errors import CingsError
from cings.runs.folder import RunFolder


class SharedFolderCheck(Callback):
    def __init__(self, run: RunFolder) -> None:
        self._run = run

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if trainer.num_nodes == 1:
            return
        self._run.root.mkdir(parents=True, exist_ok=True)
        # A new name, since a network file system may remember that an old one was absent.
        probe = self._run.root / f".{trainer.strategy.broadcast(uuid.uuid4().hex)}"
        if trainer.is_global_zero:
            probe.touch()
        trainer.strategy.barrier()
        is_shared = trainer.strategy.reduce_boolean_decision(probe.exists())
        if trainer.is_global_zero:
            probe.unlink()
        if not is_shared:
            raise CingsError(
                f"{self._run.root} is not the same folder on every node. "
                "Put --trainer.default_root_dir on a shared file system."
            )
