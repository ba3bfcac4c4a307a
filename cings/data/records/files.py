"""Rows from wherever they are kept: a file, by its ending, or a dataset folder or the Hub."""

import codecs
import gzip
import logging
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from cings.data.records.json_rows import json_rows, json_table_rows
from cings.data.records.record import Record
from cings.data.records.tables import csv_rows, sheet_rows
from cings.errors import CingsError, first_line
from cings.runtime.storage import could_be_hub_id, readable_size

logger = logging.getLogger("cings")

_JSON = (".jsonl", ".json", ".ndjson")
_TABLES = (".csv", ".tsv", ".txt")  # The last is Excel's "Unicode Text".
ENDINGS = (*_JSON, *_TABLES, ".parquet", ".xlsx")
UTF_8 = "utf-8"


def require_encoding(name: str) -> None:
    try:
        "".encode(name)
    except (LookupError, ValueError) as error:
        raise CingsError(f"--data.encoding: there is no text encoding {name!r}.") from error


def ending_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def numbered(rows: Iterable[tuple[str, object]]) -> Iterator[Record]:
    return (Record(row, origin, number) for number, (origin, row) in enumerate(rows, start=1))


def read_file(path: Path, columns: Collection[str], encoding: str = UTF_8) -> Iterator[Record]:
    """`columns` are the names by which a table's header is recognised."""
    return numbered(file_rows(path, columns, encoding))


def file_rows(path: Path, columns: Collection[str], encoding: str) -> Iterator[tuple[str, object]]:
    if not path.is_file():
        raise CingsError(f"There is no file {path}.")
    match ending_of(path):
        case ".parquet":
            return _parquet_rows(path)
        case ".xlsx":
            return sheet_rows(path, columns)
        case ending if ending in ENDINGS:
            return _text_rows(path, columns, encoding)
    raise CingsError(f"{path}: the name must end in one of {', '.join(ENDINGS)}.")


def read_object(path: Path, encoding: str = UTF_8) -> dict[str, Any]:
    """A file's one JSON object. Its keys are data, such as ids, and so keep their case."""
    with opened(path, encoding) as file:
        values = [value for _, value in islice(json_rows(file, str(path)), 2)]
    if len(values) != 1 or not isinstance(values[0], dict):
        raise CingsError(f"{path} should hold one JSON object.")
    return values[0]


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, with its origin."""
    with opened(path) as file:
        for number, line in enumerate(file, start=1):
            if line.strip():
                yield f"{path}, line {number}", line.removesuffix("\n")


def _text_rows(path: Path, columns: Collection[str], encoding: str) -> Iterator[tuple[str, object]]:
    with opened(path, encoding) as file:
        if ending_of(path) in _JSON:
            yield from json_table_rows(file, str(path), columns)
        else:
            yield from csv_rows(file, str(path), columns)


@contextmanager
def opened(path: Path, encoding: str = UTF_8) -> Iterator[TextIO]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    is_utf_8 = codecs.lookup(encoding).name == UTF_8
    try:
        with opener(path, "rt", encoding="utf-8-sig" if is_utf_8 else encoding) as file:
            yield file
    except UnicodeDecodeError as error:
        nearby = error.object[max(0, error.start - 20) : error.end + 20]
        raise CingsError(
            f"{path} is not {encoding.upper()}, near {nearby!r}. Save it as UTF-8, or name its "
            "encoding with --data.encoding. Excel writes cp1252 or utf-16."
        ) from error
    except FileNotFoundError as error:
        raise CingsError(f"There is no file {path}.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise CingsError(f"{path} cannot be read: {first_line(error)}") from error


def _parquet_rows(path: Path) -> Iterator[tuple[str, object]]:
    from pyarrow import ArrowException, parquet

    try:
        batches = parquet.ParquetFile(path).iter_batches(batch_size=1024)
        rows = (row for batch in batches for row in batch.to_pylist())
        for number, row in enumerate(rows, start=1):
            yield f"{path}, row {number}", row
    except (OSError, ArrowException) as error:
        raise CingsError(f"{path} cannot be read as Parquet: {first_line(error)}") from error


def dataset_rows(
    name: str,
    subset: str | None,
    splits: Sequence[str],
    required: bool,
    read_text: Callable[[Path], Iterator[tuple[str, object]]],
) -> Iterator[tuple[str, object]]:
    """Rows of the first of `splits` that exists or, unless one is `required`, of the only split.

    A folder's tables and JSON go to `read_text`, since `datasets` makes 007 a 7 and NA a gap.
    """
    try:
        import datasets
    except ModuleNotFoundError as error:
        raise CingsError(f"{name} is no file, and others need `pip install datasets`.") from error

    folder = Path(name).expanduser()
    is_saved = any((folder / marker).is_file() for marker in ("dataset_dict.json", "state.json"))
    try:
        if is_saved:
            loaded = datasets.load_from_disk(str(folder))
        else:
            builder = datasets.load_dataset_builder(
                str(folder) if folder.is_dir() else name, subset
            )
            if not (folder.is_dir() or Path(builder.cache_dir).exists()):
                size = builder.info.download_size
                stated = readable_size(size) if size else "size not stated"
                logger.info("Downloading %s from the Hub: %s.", name, stated)
            if not (folder.is_dir() and (loaded := _text_files(builder))):
                builder.download_and_prepare()
                loaded = builder.as_dataset()
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        cause = first_line(error.__cause__ or error)
        if folder.is_dir():
            raise CingsError(f"{name} cannot be read as a dataset folder: {cause}") from error
        raise CingsError(f"{name} is no file, and the Hub did not serve it: {cause}") from error

    available = loaded if isinstance(loaded, dict) else {"train": loaded}
    only = next(iter(available)) if len(available) == 1 and not required else None
    split = next((split for split in splits if split in available), only)
    if split is None:
        raise CingsError(
            f"{name} has no split {' or '.join(splits)}. "
            f"Choose one of {', '.join(available)} with --data.split."
        )
    rows = available[split]
    if isinstance(rows, list):
        for file in rows:
            yield from read_text(file)
        return
    for column, feature in rows.features.items():
        if isinstance(feature, datasets.Image):  # We decode images ourselves, and only if needed.
            rows = rows.cast_column(column, datasets.Image(decode=False))
        elif isinstance(getattr(feature, "feature", None), datasets.Image):
            rows = rows.cast_column(column, datasets.List(datasets.Image(decode=False)))
    for number, row in enumerate(rows, start=1):
        yield f"{name} ({split}), row {number}", row


def _text_files(builder: Any) -> dict[str, list[Path]]:
    """Each split's files, if all are tables or JSON that we read ourselves."""
    if builder.name not in ("csv", "json"):
        return {}
    splits = {str(split): list(map(Path, one)) for split, one in builder.config.data_files.items()}
    files = (file for split in splits.values() for file in split)
    return splits if all(file.is_file() and ending_of(file) in ENDINGS for file in files) else {}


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
