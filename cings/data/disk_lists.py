"""Lists whose items stay on disk, so that memory does not grow with a dataset."""

import json
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import IO, Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cings.data.examples import Disambiguation, Example, Passage, Reflection, Turn
from cings.errors import CingsError, is_out_of_space

_Item = TypeVar("_Item")
_SCHEMA = pa.schema({"item": pa.large_binary()})
_ITEMS_PER_BATCH = 32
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


def write_items(items: Iterable[bytes]) -> IO[bytes]:
    """A temporary Arrow file. zlib gives each item the checksum that Arrow lacks."""
    try:
        return _written(items, tempfile.TemporaryFile())
    except OSError as error:
        if not is_out_of_space(error):
            raise
        raise CingsError(
            f"Rows wait in {tempfile.gettempdir()}, whose disk is full. Set TMPDIR to another."
        ) from error


def _written(items: Iterable[bytes], file: IO[bytes]) -> IO[bytes]:
    packed = (zlib.compress(item, level=1) for item in items)
    with pa.ipc.new_file(file, _SCHEMA) as writer:
        while batch := list(islice(packed, _ITEMS_PER_BATCH)):
            # From a list, pyarrow would first import pandas, which takes half a second.
            buffers = map(pa.py_buffer, (np.cumsum([0, *map(len, batch)]), b"".join(batch)))
            column = pa.Array.from_buffers(pa.large_binary(), len(batch), [None, *buffers])
            writer.write(pa.RecordBatch.from_arrays([column], schema=_SCHEMA))
    file.flush()
    return file


def read_items(file: IO[bytes] | pa.NativeFile, decode: Callable[[bytes], _Item]) -> Lazy[_Item]:
    reader = pa.ipc.open_file(file)

    @lru_cache(1)
    def batch(number: int) -> pa.Array:
        items = reader.get_batch(number)["item"]
        items.validate(full=True)
        return items

    def get(index: int) -> _Item:
        number, place = divmod(index, _ITEMS_PER_BATCH)
        return decode(zlib.decompress(batch(number)[place].as_py()))

    return Lazy(get, np.arange(sum(len(batch(n)) for n in range(reader.num_record_batches))))


def on_disk(examples: Iterable[Example]) -> Lazy[Example]:
    return read_items(write_items(map(_as_bytes, examples)), _as_example)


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
