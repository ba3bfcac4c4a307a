"""Opens a data file by its ending."""

import codecs
import gzip
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from cings.data.records.csv_rows import csv_rows
from cings.data.records.json_rows import json_rows, json_table_rows
from cings.data.records.record import Record
from cings.data.records.sheet_rows import sheet_rows
from cings.errors import CingsError, first_line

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
