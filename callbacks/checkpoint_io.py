"""Makes Lightning's unsharded strategies write our checkpoint folders."""

from pathlib import Path
from typing import Any

from cings.runs.checkpoint import write_checkpoint
from cings.runtime.ranks import Rank
from lightning_modules.checkpoint_io import CheckpointReader


class FolderCheckpointIO(CheckpointReader):
    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        write_checkpoint(checkpoint, Path(path), Rank())  # Lightning calls this on one rank only.
