"""Tensors stored as runs of rows in safetensors files, so that any number of ranks can
write them, and any other number read them. Each run has a checksum.
"""

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from cings.errors import CingsError
from cings.runtime.distributed import first_local_row, is_first_holder, local

_BYTES_PER_FILE = 2**30  # What a GPU's rank copies to the host at a time.


class DamagedFile(CingsError):
    """A stored file is not what was written."""


class _Piece(NamedTuple):
    file: Path
    start: int
    stop: int
    checksum: int


@dataclass(frozen=True)
class StoredTensor:
    """Stays on disk until it is asked for."""

    name: str
    shape: torch.Size
    dtype: torch.dtype
    pieces: list[_Piece] = field(default_factory=list)

    def whole(self) -> Tensor:
        return self.copy_to(torch.empty(self.shape, dtype=self.dtype))

    def copy_to(self, target: Tensor) -> Tensor:
        """Fill the rows of `target` that this rank holds, reading only what they need."""
        rows, first = torch.atleast_1d(local(target)), first_local_row(target)
        for piece in self.pieces:
            start, stop = max(piece.start, first), min(piece.stop, first + len(rows))
            if start < stop:
                stored = self._read(piece)[start - piece.start : stop - piece.start]
                rows[start - first : stop - first] = stored
        return target

    def _read(self, piece: _Piece) -> Tensor:
        with safe_open(piece.file, "pt") as file:
            rows = file.get_tensor(self.name)
        if _checksum(rows) != piece.checksum:
            raise DamagedFile(f"{piece.file} is damaged: {self.name} fails its checksum.")
        return rows


@dataclass(frozen=True, kw_only=True)
class LoadedTensor(StoredTensor):
    """One from a single file, as Lightning's own callback writes."""

    rows: Tensor

    @classmethod
    def of(cls, name: str, tensor: Tensor) -> "LoadedTensor":
        rows = torch.atleast_1d(tensor)
        return cls(name, tensor.shape, tensor.dtype, [_Piece(Path(), 0, len(rows), 0)], rows=rows)

    def _read(self, piece: _Piece) -> Tensor:
        return self.rows


def write_tensors(tensors: Mapping[str, Tensor], folder: Path, rank: int) -> Iterator[Path]:
    """Write this rank's part, and yield each file when it is done."""
    own = {name: tensor for name, tensor in tensors.items() if is_first_holder(tensor, rank)}
    for number, names in enumerate(_names_by_file(own)):
        rows = {name: torch.atleast_1d(local(own[name])).cpu().contiguous() for name in names}
        places = {
            name: json.dumps([own[name].shape, first_local_row(own[name]), _checksum(rows[name])])
            for name in names
        }
        path = folder / f"rank-{rank}-part-{number}.safetensors"
        save_file(rows, path, metadata=places)
        yield path


def index_tensors(paths: Iterable[Path]) -> dict[str, StoredTensor]:
    """Reads only the files' headers."""
    tensors: dict[str, StoredTensor] = {}
    for path in paths:
        with safe_open(path, "pt") as file:
            for name, place in file.metadata().items():
                shape, start, checksum = json.loads(place)
                rows = file.get_slice(name)
                entry = StoredTensor(name, torch.Size(shape), rows[:0].dtype)
                piece = _Piece(path, start, start + rows.get_shape()[0], checksum)
                tensors.setdefault(name, entry).pieces.append(piece)
    return tensors


def _names_by_file(tensors: Mapping[str, Tensor]) -> list[list[str]]:
    files: list[list[str]] = []
    room = 0
    for name, tensor in tensors.items():
        if size := local(tensor).nbytes:  # With fewer rows than ranks, some hold none.
            if size > room:
                files.append([])
                room = _BYTES_PER_FILE
            files[-1].append(name)
            room -= size
    return files


def _checksum(rows: Tensor) -> int:
    return zlib.crc32(rows.view(torch.uint8).numpy().data)
