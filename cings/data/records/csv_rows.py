"""Tables as spreadsheets save them: any common separator, perhaps with a title on top."""

import csv
from collections.abc import Collection, Iterator
from functools import partial
from itertools import islice
from typing import TextIO

from cings.data.records.header import LINES_SEARCHED, NoHeaderError, count_known, header_of
from cings.data.records.record import Cell, column_key
from cings.errors import CingsError

_SEPARATORS = ",;\t|"
_MAX_CELL_CHARACTERS = 10_000_000
# People type a space after the separator, which would turn a cell's quotes into text.
_reader = partial(csv.reader, skipinitialspace=True)


def csv_rows(file: TextIO, name: str, known: Collection[str]) -> Iterator[tuple[str, object]]:
    """Each row with its origin."""
    csv.field_size_limit(_MAX_CELL_CHARACTERS)
    line = 1
    try:
        skipped, separator = _find_header(file, name, known)
        file.seek(0)
        rows = _reader(islice(file, skipped, None), delimiter=separator, strict=True)
        header = header_of(next(rows), known, f"{name}, line {skipped + 1}")
        line = skipped + rows.line_num + 1
        for cells in rows:
            origin, line = f"{name}, line {line}", skipped + rows.line_num + 1
            if any(map(str.strip, cells)) and list(map(column_key, cells)) != header:
                yield origin, _fields(header, cells, origin, separator)
    except csv.Error as error:
        raise CingsError(f"{name}, line {line}: not valid CSV ({error}).") from error


def _find_header(file: TextIO, name: str, known: Collection[str]) -> tuple[int, str]:
    """How many lines stand above the header, and the separator."""
    lines = list(islice(file, LINES_SEARCHED))
    matches = {
        (index, separator): count_known(cells, known)
        for index, line in enumerate(lines)
        for separator in _SEPARATORS
        for cells in _reader([line[:_MAX_CELL_CHARACTERS]], delimiter=separator)
    }
    if not any(matches.values()):
        raise NoHeaderError(name, known, lines)
    return max(matches, key=lambda candidate: matches[candidate])


def _fields(header: list[str], cells: list[str], origin: str, separator: str) -> dict[str, Cell]:
    named = max(index for index, column in enumerate(header, start=1) if column)
    if len(cells) < named or any(map(str.strip, cells[named:])):
        raise CingsError(
            f"{origin}: {len(cells)} cells under a header of {named}. Every row needs every "
            f"cell, and text that holds {separator!r} or a line break needs double quotes."
        )
    return {column: Cell(cell) for column, cell in zip(header, cells, strict=False) if column}
