"""Lists whose items stay on disk, so that memory does not grow with a dataset."""

from __future__ import annotations

import json
import shutil
import tempfile
import weakref
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cings.data.examples import Disambiguation, Example, Passage, Reflection, Turn
from cings.runtime.storage import replacing

_Item = TypeVar("_Item")
_SIZE_BYTES = 4
_PARTS: dict[str, Any] = {
    kind.__name__: kind for kind in (Example, Turn, Passage, Reflection, Disambiguation)
}


class Lazy(Sequence[_Item]):
    """`get(key)` for each of the keys, worked out on demand. It is indexed like an array."""

    def __init__(self, get: Callable[[int], _Item], keys: NDArray[np.intp]) -> None:
        self._get = get
        self._keys = keys

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, index: Any) -> Any:
        keys = self._keys[index]
        return Lazy(self._get, keys) if keys.ndim else self._get(int(keys))

    def __iter__(self) -> Iterator[_Item]:
        return map(self._get, map(int, self._keys))


def mapped(change: Callable[[Any], _Item], items: Sequence[Any]) -> Lazy[_Item]:
    return Lazy(lambda index: change(items[index]), np.arange(len(items)))


class Blobs:
    """Byte strings in one file, each compressed and preceded by its size."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._starts = array("q")
        weakref.finalize(self, file.close)

    @classmethod
    def of(cls, blobs: Iterable[bytes]) -> Blobs:
        stored = cls(tempfile.TemporaryFile())  # noqa: SIM115
        for blob in blobs:
            packed = zlib.compress(blob, level=1)
            stored._starts.append(stored._file.tell())
            stored._file.write(len(packed).to_bytes(_SIZE_BYTES) + packed)
        return stored

    @classmethod
    def load(cls, path: Path, count: int) -> Blobs:
        """Raises `zlib.error` unless the file holds that many, undamaged."""
        stored = cls(path.open("rb"))
        for _ in range(count):
            stored._starts.append(stored._file.tell())
            stored._read_next()
        return stored

    def save(self, path: Path) -> None:
        self._file.seek(0)
        with replacing(path) as draft, draft.open("wb") as copy:
            shutil.copyfileobj(self._file, copy)

    def decoded(self, decode: Callable[[bytes], _Item]) -> Lazy[_Item]:
        def get(index: int) -> _Item:
            self._file.seek(self._starts[index])
            return decode(self._read_next())

        return Lazy(get, np.arange(len(self._starts)))

    def _read_next(self) -> bytes:
        return zlib.decompress(self._file.read(int.from_bytes(self._file.read(_SIZE_BYTES))))


def on_disk(examples: Iterable[Example]) -> Lazy[Example]:
    return Blobs.of(map(_as_bytes, examples)).decoded(_as_example)


def _as_bytes(example: Example) -> bytes:
    def tagged(part: Any) -> dict[str, list[object]]:
        return {type(part).__name__: [getattr(part, name) for name in part.__slots__]}

    return json.dumps(example, default=tagged).encode()


def _as_example(blob: bytes) -> Example:
    def rebuilt(tagged: dict[str, list[Any]]) -> Any:
        if not tagged.keys() & _PARTS.keys():  # a benchmark's own `gold`
            return tagged
        ((kind, fields),) = tagged.items()
        return _PARTS[kind](*(tuple(item) if isinstance(item, list) else item for item in fields))

    return json.loads(blob, object_hook=rebuilt)
