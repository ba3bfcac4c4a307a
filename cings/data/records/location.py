"""Rows from wherever they are kept: a file, a dataset folder or the Hub."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

from cings.data.records.dataset_rows import dataset_rows
from cings.data.records.files import ENDINGS, UTF_8, ending_of, file_rows, numbered, read_file
from cings.data.records.record import Record
from cings.runtime.locations import could_be_hub_id


def is_dataset(location: str) -> bool:
    """A folder or a Hub id, which has subsets and splits where a file has none."""
    path = Path(location).expanduser()
    is_hub_id = could_be_hub_id(location) and ending_of(path) not in ENDINGS
    return path.is_dir() or (is_hub_id and not path.exists())


def records_at(
    location: str,
    columns: Collection[str],
    subset: str | None,
    splits: Sequence[str],
    required: bool = False,
    encoding: str = UTF_8,
) -> Iterator[Record]:
    if is_dataset(location):
        read_text = partial(file_rows, columns=columns, encoding=encoding)
        return numbered(dataset_rows(location, subset, splits, required, read_text))
    return read_file(Path(location).expanduser(), columns, encoding)
