"""Opens a data file by its ending."""

import gzip
import zlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from cings.errors import CingsError, first_line
from cings.records.csv_rows import csv_rows
from cings.records.json_rows import json_rows
from cings.records.record import Record

_JSON = (".jsonl", ".json", ".ndjson")
_TABLES = (".csv", ".tsv")
ENDINGS = (*_JSON, *_TABLES, ".parquet")


def ending_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def numbered(rows: Iterable[tuple[str, object]]) -> Iterator[Record]:
    return (Record(row, origin, number) for number, (origin, row) in enumerate(rows, start=1))


def read_file(path: Path, columns: Collection[str]) -> Iterator[Record]:
    """`columns` are the names by which a table's header is recognised."""
    if not path.is_file():
        raise CingsError(f"There is no file {path}.")
    if ending_of(path) not in ENDINGS:
        raise CingsError(f"{path}: the name must end in one of {', '.join(ENDINGS)}.")
    is_parquet = ending_of(path) == ".parquet"
    return numbered(_parquet_rows(path) if is_parquet else _text_rows(path, columns))


def _text_rows(path: Path, columns: Collection[str]) -> Iterator[tuple[str, object]]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            if ending_of(path) in _JSON:
                yield from json_rows(file, str(path))
            else:
                yield from csv_rows(file, str(path), columns)
    except UnicodeDecodeError as error:
        nearby = error.object[max(0, error.start - 20) : error.end + 20]
        raise CingsError(f"{path} is not UTF-8, near {nearby!r}. Save it as UTF-8.") from error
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
