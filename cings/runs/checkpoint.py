"""A checkpoint is a folder, the same whichever strategy and however many ranks wrote it.

checkpoint.json             the record, the step, and each file's size and checksum
state.pt                    Lightning's loops, schedule and callbacks
rank-R-part-N.safetensors   trained weights and optimizer state

The single file that Lightning's own `ModelCheckpoint` writes can be read too.
"""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from pickle import UnpicklingError
from typing import Any
from zipfile import is_zipfile

import torch
from safetensors import SafetensorError

from cings.errors import CingsError, first_line, require_known_version
from cings.layout.placement import Layout
from cings.runs.tensor_files import DamagedFile, LoadedTensor, index_tensors, write_tensors
from cings.runtime.distributed import Rank
from cings.runtime.storage import (
    file_stamp,
    flush_to_disk,
    put_in_place,
    read_json,
    remove,
    write_json,
)

RECORD_KEY = "cings"  # in Lightning's dictionary
_USERS_OWN_DECISIONS = ("trust_remote_code", "allow_pickle")

MANIFEST = "checkpoint.json"
_STATE = "state.pt"
_FORMAT_VERSION = 3  # as in `models.record`
_HEAD_BYTES = 2**20


@dataclass(frozen=True)
class CheckpointRecord:
    """Enough to rebuild the model that the weights belong to, to prompt it, and to continue.

    `model` and `recipe` hold `--model` options: those that build it, and those that train it.
    `training` is the summary that an export shows.
    """

    model: dict[str, Any]
    recipe: dict[str, Any]
    layout: Layout | None  # for a model that is prompted
    steps_digest: str
    training: dict[str, Any]

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> CheckpointRecord:
        model = {k: v for k, v in content["model"].items() if k not in _USERS_OWN_DECISIONS}
        # Records that name no loss are from when there were only these two.
        loss = "dpo" if "beta" in content["recipe"] else "cross_entropy"
        recipe = {"loss": loss, **content["recipe"]}
        layout = content["layout"] and Layout(**content["layout"])
        return cls(**{**content, "model": model, "recipe": recipe, "layout": layout})

    def require_same_run(self, now: CheckpointRecord, checkpoint: object) -> None:
        changes = [
            f"--model.{option} {value}, not {now.recipe.get(option)}"
            for option, value in self.recipe.items()
            if now.recipe.get(option) != value
        ]
        if now.steps_digest != self.steps_digest:
            changes.append("other rows, or another objective, batch size or seed")
        if changes:
            raise CingsError(
                f"{checkpoint} was trained with {'; '.join(changes)}. Continue it with its run's "
                "config.yaml, or `export` it and start a new run from that."
            )


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    step: int
    record: CheckpointRecord
    files: tuple[str, ...] = ()

    @classmethod
    def open(cls, folder: Path) -> Checkpoint:
        """Quickly checks all but the tensors, which are checked as they are read."""
        if not folder.exists():
            raise CingsError(f"There is no checkpoint {folder}.")
        if is_zipfile(folder):
            state = _single_file(folder)
            return cls(folder, state["global_step"], CheckpointRecord.from_dict(state[RECORD_KEY]))
        if not (folder / MANIFEST).is_file():
            raise DamagedFile(f"{folder} is damaged, or is not a checkpoint: it has no {MANIFEST}.")
        try:
            manifest = read_json(folder / MANIFEST)
        except CingsError as error:
            raise DamagedFile(str(error)) from error
        require_known_version(manifest.get("format_version"), _FORMAT_VERSION, folder)
        try:
            record = CheckpointRecord.from_dict(manifest["record"])
            checkpoint = cls(folder, manifest["step"], record, tuple(manifest["files"]))
        except (KeyError, TypeError, AttributeError) as error:
            raise DamagedFile(f"{folder / MANIFEST} is damaged: {error!r}") from error
        for name, stamp in manifest["files"].items():
            if not (folder / name).is_file() or _stamp(folder / name) != stamp:
                raise DamagedFile(f"{folder / name} is damaged: it is missing, cut or changed.")
        return checkpoint

    @cached_property
    def holds_a_tower(self) -> bool:
        """Those of format version 2 and earlier count a text model's vision tower as trained."""
        return any(".vision_tower." in name for name in self.state()["state_dict"])

    def state(self) -> dict[str, Any]:
        """Lightning's dictionary, with a `StoredTensor` for each weight and optimizer state."""
        if self.folder.is_file():
            state = _single_file(self.folder)
            for tensors in tensor_groups(state):
                tensors.update({name: LoadedTensor.of(name, one) for name, one in tensors.items()})
            return state
        state = torch.load(self.folder / _STATE, map_location="cpu", weights_only=True)
        files = (self.folder / name for name in self.files if name != _STATE)
        for name, tensor in index_tensors(files).items():
            match name.split("/"):
                case ["model", weight]:
                    state["state_dict"][weight] = tensor
                case ["optimizer", number, kind]:
                    state["optimizer_states"][0]["state"].setdefault(int(number), {})[kind] = tensor
        return state


def tensor_groups(state: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The weights, and then the optimizer's state for each weight."""
    optimizers = state.get("optimizer_states", ())
    return [state["state_dict"], *(kinds for one in optimizers for kinds in one["state"].values())]


def checkpoint_stamp(path: Path) -> str:
    """A digest that identifies the checkpoint's weights, for the answers that they give."""
    return file_stamp(path / MANIFEST if path.is_dir() else path)


def write_checkpoint(state: Mapping[str, Any], folder: Path, rank: Rank) -> None:
    """Each rank writes its own rows. `folder` appears only when all have succeeded."""
    draft = folder.with_name(f".{folder.name}.draft")
    own: dict[str, list[int]] | str
    try:
        own = _write_own_files(state, draft, rank.index)
    except (OSError, SafetensorError, RuntimeError) as error:  # Each library has its own.
        own = first_line(error)
    outcomes: list[Any] = rank.gather(own)
    if causes := [outcome for outcome in outcomes if isinstance(outcome, str)]:
        if rank.is_first:
            remove(draft)
        raise CingsError(
            f"Cannot write the checkpoint {folder}: {causes[0]}. Earlier checkpoints are "
            "untouched. If the disk is full, make room and continue with `--ckpt_path last`."
        )
    if rank.is_first:
        manifest = {
            "format_version": _FORMAT_VERSION,
            "step": state["global_step"],
            "record": state[RECORD_KEY],
            "files": {name: stamp for files in outcomes for name, stamp in files.items()},
        }
        write_json(draft / MANIFEST, manifest)
        flush_to_disk(draft / MANIFEST)
        put_in_place(draft, folder)


def _single_file(path: Path) -> dict[str, Any]:
    try:
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (RuntimeError, UnpicklingError) as error:
        raise DamagedFile(f"{path} is damaged, or is not a checkpoint of ours.") from error
    if not isinstance(state, dict) or RECORD_KEY not in state:
        raise DamagedFile(f"{path} is not a checkpoint of ours.")
    return state


def _write_own_files(state: Mapping[str, Any], draft: Path, rank: int) -> dict[str, list[int]]:
    tensors = {f"model/{name}": weight for name, weight in state["state_dict"].items()}
    rest = {**state, "state_dict": {}}
    for optimizer in state.get("optimizer_states", ()):
        rest["optimizer_states"] = [optimizer | {"state": {}}]
        for number, kinds in optimizer["state"].items():
            tensors |= {f"optimizer/{number}/{kind}": tensor for kind, tensor in kinds.items()}

    draft.mkdir(parents=True, exist_ok=True)
    paths = list(write_tensors(tensors, draft, rank))
    if rank == 0:
        paths.append(draft / _STATE)
        torch.save(rest, paths[-1])
    for path in paths:
        path.chmod(draft.stat().st_mode & 0o666)  # safetensors would let only the owner read
        flush_to_disk(path)
    return {path.name: _stamp(path) for path in paths}


def _stamp(path: Path) -> list[int]:
    """The size, and a checksum of the start, which covers `state.pt` and any file's header."""
    with path.open("rb") as file:
        return [path.stat().st_size, zlib.crc32(file.read(_HEAD_BYTES))]
