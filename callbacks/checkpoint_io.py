"""Makes Lightning's unsharded strategies read and write our checkpoint folders."""

from pathlib import Path
from typing import Any

from lightning.pytorch.plugins.io import CheckpointIO

from cings.runs.checkpoint import Checkpoint, write_checkpoint
from cings.runtime.storage import remove


class FolderCheckpointIO(CheckpointIO):
    """Evaluation goes without the optimizer's state, which is two thirds of a checkpoint."""

    def __init__(self, with_optimizer: bool) -> None:
        self._with_optimizer = with_optimizer

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        write_checkpoint(checkpoint, Path(path))

    def load_checkpoint(self, path: str | Path, *_: Any, **__: Any) -> dict[str, Any]:
        state = Checkpoint.open(Path(path)).state()
        optimizers = state.get("optimizer_states", ()) if self._with_optimizer else ()
        moments = (kinds for optimizer in optimizers for kinds in optimizer["state"].values())
        for tensors in (state["state_dict"], *moments):
            tensors.update({name: stored.whole() for name, stored in tensors.items()})
        return state

    def remove_checkpoint(self, path: str | Path) -> None:
        remove(Path(path))
