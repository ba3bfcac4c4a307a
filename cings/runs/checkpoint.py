"""What a checkpoint says about itself, beside Lightning's state."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from cings.errors import CingsError, require_known_version
from cings.layout.placement import Layout

_KEY = "cings"
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class CheckpointRecord:
    """Enough to rebuild the model that the weights belong to, and to prompt it.

    `steps_digest` stands for the rows, masks and order of training, which a continued run needs.
    """

    model: dict[str, Any]
    layout: Layout
    steps_digest: str

    def add_to(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[_KEY] = {"format_version": _FORMAT_VERSION, **asdict(self)}

    @classmethod
    def read(cls, path: Path) -> CheckpointRecord:
        if not path.is_file():
            raise CingsError(f"There is no checkpoint {path}.")
        try:
            checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        except (OSError, RuntimeError, pickle.UnpicklingError) as error:
            raise CingsError(f"{path} is damaged, or is not a checkpoint.") from error
        if not isinstance(checkpoint, Mapping) or _KEY not in checkpoint:
            raise CingsError(f"{path} was not written by cings.")
        content = checkpoint[_KEY]
        require_known_version(content["format_version"], _FORMAT_VERSION, path)
        return cls(content["model"], Layout(**content["layout"]), content["steps_digest"])
