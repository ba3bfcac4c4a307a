"""Lets Lightning's unsharded strategies read and write our checkpoint folders."""

from pathlib import Path
from typing import Any

from lightning.pytorch.plugins.io import TorchCheckpointIO

from cings.runs.checkpoint import Checkpoint, tensor_groups, write_checkpoint
from cings.runtime.distributed import Rank


class CheckpointReader(TorchCheckpointIO):
    """Evaluation goes without the optimizer's state, which is two thirds of a checkpoint."""

    def __init__(self, with_optimizer: bool) -> None:
        self._with_optimizer = with_optimizer

    def load_checkpoint(self, path: str | Path, *args: Any, **kwargs: Any) -> dict[str, Any]:
        if not Path(path).is_dir():
            return super().load_checkpoint(path, *args, **kwargs)
        state = Checkpoint.open(Path(path)).state()
        for tensors in tensor_groups(state) if self._with_optimizer else [state["state_dict"]]:
            tensors.update({name: stored.whole() for name, stored in tensors.items()})
        return state


class FolderCheckpointIO(CheckpointReader):
    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        write_checkpoint(checkpoint, Path(path), Rank())  # Lightning calls this on one rank only.
