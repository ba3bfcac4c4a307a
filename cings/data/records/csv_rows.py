"""Tables as spreadsheets save them: any common separator, perhaps with a title on top."""

import csv
from collections import deque
from collections.abc import Collection, Iterator
from functools import partial
from itertools import islice
from typing import TextIO

from cings.data.records.paths import column_key
from cings.data.records.table import (
    LINES_SEARCHED,
    NoHeaderError,
    count_known,
    header_of,
    named_cells,
    title_notes,
)
from cings.errors import CingsError

_SEPARATORS = ",;\t|"
_MAX_CELL_CHARACTERS = 10_000_000
# People type a space after the separator, which would turn a cell's quotes into text.
_reader = partial(csv.reader, skipinitialspace=True)


def csv_rows(file: TextIO, name: str, known: Collection[str]) -> Iterator[tuple[str, object]]:
    """Each row with its origin."""
    csv.field_size_limit(_MAX_CELL_CHARACTERS)
    lines, start = _Lines(file), 1
    if lines.next_filled() is None:
        return
    file.seek(0)
    try:
        skipped, separator = _find_header(file, name, known)
        file.seek(0)
        lines, start = _Lines(file), skipped + 1
        notes = title_notes(list(islice(lines, skipped)))
        rows = _reader(lines, delimiter=separator, strict=True)
        header = header_of(next(rows), known, f"{name}, line {start}")
        while (line := lines.next_filled()) is not None:
            start = lines.skip_blanks()
            origin = f"{name}, line {start}"
            if separator == "\t" and _quotes_are_text(line, len(header), lines):
                cells = next(lines).removesuffix("\n").split("\t")
                notes.append("its double quotes do not enclose a cell, and are read as text")
            else:
                cells = next(rows)
            if any(map(str.strip, cells)) and list(map(column_key, cells)) != header:
                _require_every_cell(header, cells, origin, separator)
                yield origin, named_cells(header, cells, notes)
                notes = []
    except csv.Error as error:
        raise CingsError(f"{name}, line {start}: not valid CSV ({error}).") from error


class _Lines:
    """A file's lines, counted, with a look at those to come."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._ahead: deque[str] = deque()
        self._taken = 0

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        if not (line := self._ahead.popleft() if self._ahead else self._file.readline()):
            raise StopIteration
        self._taken += 1
        return line

    def next_filled(self, after: int = 0) -> str | None:
        """The first line that is not blank, once `after` lines are passed over."""
        if found := next(filter(str.strip, islice(self._ahead, after, None)), None):
            return found
        while line := self._file.readline():
            self._ahead.append(line)
            if line.strip():
                return line
        return None

    def skip_blanks(self) -> int:
        """Returns the number of the line that comes next."""
        while not self._ahead[0].strip():
            next(self)
        return self._taken + 1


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
        raise NoHeaderError(name, lines)
    return max(matches, key=lambda candidate: matches[candidate])


def _quotes_are_text(line: str, width: int, lines: _Lines) -> bool:
    """Spreadsheets quote the cells of a TSV file, but scripts only join them with tabs."""
    if '"' not in line or line.count("\t") != width - 1:
        return False
    try:
        return len(next(_reader([line], delimiter="\t", strict=True))) != width
    except csv.Error as error:
        # A quoted cell may go on in the next line, unless that is a whole row itself.
        following = lines.next_filled(after=1)
        is_open = "end of data" in str(error)
        return not (is_open and following and following.count("\t") != width - 1)


def _require_every_cell(header: list[str], cells: list[str], origin: str, separator: str) -> None:
    named = max(index for index, column in enumerate(header, start=1) if column)
    if len(cells) < named or any(map(str.strip, cells[named:])):
        raise CingsError(
            f"{origin}: {len(cells)} cells under a header of {named}. Every row needs every "
            f"cell, and text that holds {separator!r} or a line break needs double quotes."
        )
