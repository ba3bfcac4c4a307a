"""Tables as spreadsheets save them, in text or as a workbook, perhaps with a title on top."""

import csv
import zipfile
import zlib
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TextIO
from xml.parsers import expat

from cings.data.records.cells import Cell, shown
from cings.data.records.record import Noted, column_key
from cings.errors import CingsError, abridged, first_line

LINES_SEARCHED = 20
_ERROR_VALUES = {"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"}

_SEPARATORS = ",;\t|"
_MAX_CELL_CHARACTERS = 10_000_000
# People type a space after the separator, which would turn a cell's quotes into text.
_reader = partial(csv.reader, skipinitialspace=True)

MAX_UNPACKED_BYTES = 2**31
_DAMAGE = (
    *(OSError, zipfile.BadZipFile, zlib.error, expat.ExpatError),
    *(LookupError, ValueError, SyntaxError, TypeError),
)


class NoHeaderError(CingsError):
    def __init__(self, table: str, lines: Iterable[str]) -> None:
        first = next((line.strip() for line in lines if line.strip()), "")
        start = f"starts with {first[:100]!r}" if first else "is blank there"
        super().__init__(
            f"{table}: no header in the first {LINES_SEARCHED} lines names a known column.\n"
            f"It {start}."
        )


def count_known(cells: Iterable[str], known: Collection[str]) -> int:
    return len(set(known).intersection(map(column_key, cells)))


def header_of(cells: Iterable[str], known: Collection[str], origin: str) -> list[str]:
    header = list(map(column_key, cells))
    if repeated := [column for column in known if header.count(column) > 1]:
        raise CingsError(f"{origin}: two columns are named {repeated[0]!r}.")
    return header


def named_cells(header: Sequence[str], cells: Sequence[str], notes: Iterable[str] = ()) -> Noted:
    """A cell with no name of its own goes by its place, so that it is reported as unused."""
    row = Noted(dict.fromkeys(filter(None, header), Cell("")), notes)
    seen = {""}
    for index, cell in enumerate(cells):
        name = header[index] if index < len(header) else ""
        if cell.strip() in _ERROR_VALUES:
            row.notes.append(f"an error such as #N/A in {name!r} is read as blank")
        elif name not in seen:
            row[name] = Cell(cell)
        elif cell.strip():
            row[f"column {index + 1}"] = Cell(cell)
        seen.add(name)
    return row


def title_notes(lines_above: Iterable[str]) -> list[str]:
    has_text = any(map(str.isalnum, "".join(lines_above)))
    return ["the text above the header is left out"] if has_text else []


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


def sheet_rows(path: Path, known: Collection[str]) -> Iterator[tuple[str, object]]:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise CingsError(f"{path} unpacks to more than {MAX_UNPACKED_BYTES:,} bytes.")
        with (
            path.open("rb") as file,
            closing(load_workbook(file, read_only=True, data_only=True)) as book,
        ):
            sheet, *others = sorted(book.worksheets, key=lambda one: one.sheet_state != "visible")
            titles = abridged([one.title for one in others])
            notes = [f"only the sheet {sheet.title} is read, not {titles}"] if others else []
            yield from _rows(path, sheet, known, notes)
    except _DAMAGE as error:
        raise CingsError(f"{path} cannot be read as a workbook: {first_line(error)}") from error


def _rows(
    path: Path, sheet: Any, known: Collection[str], notes: list[str]
) -> Iterator[tuple[str, object]]:
    rows = enumerate(_cells(sheet), start=1)
    top = list(islice(rows, LINES_SEARCHED))
    lines = [" ".join(cells) for _, cells in top]
    matches = [count_known(cells, known) for _, cells in top]
    if not any(matches):
        raise NoHeaderError(f"{path}, sheet {sheet.title}", lines)
    line, header_cells = top[matches.index(max(matches))]
    header = header_of(header_cells, known, f"{path}, row {line}")
    notes += title_notes(lines[: line - 1])
    for number, cells in chain(top[line:], rows):
        if any(map(str.strip, cells)) and cells != header_cells:
            yield f"{path}, row {number}", named_cells(header, cells, notes)
            notes = []


def _cells(sheet: Any) -> Iterator[list[str]]:
    """A cell that is merged over several rows shows in each, and is stored in the first."""
    with sheet._get_source() as source:
        merges = _merges(source)
    carried: dict[int, tuple[int, str]] = {}  # by column: the last row, and the text
    sheet.reset_dimensions()  # Some writers state them wrongly, which would lose rows.
    for number, row in enumerate(sheet.iter_rows(), start=1):
        cells = [shown(cell.value, cell.number_format or "General") for cell in row]
        carried = {column: one for column, one in carried.items() if one[0] >= number}
        for column, last in merges.pop(number, ()):
            carried[column] = last, cells[column] if column < len(cells) else ""
        if any(cells):
            cells += [""] * (max(carried, default=0) + 1 - len(cells))
            for column, (_, text) in carried.items():
                cells[column] = text
        yield cells


def _merges(source: IO[bytes]) -> dict[int, list[tuple[int, int]]]:
    """By first row: the column's index and the last row. openpyxl lacks them when it streams."""
    from openpyxl.utils import range_boundaries

    merges = defaultdict(list)

    def note(tag: str, attributes: dict[str, str]) -> None:
        if tag.endswith("mergeCell"):
            column, first, _, last = range_boundaries(attributes["ref"])
            merges[first].append((column - 1, last))

    parser = expat.ParserCreate()
    parser.StartElementHandler = note
    parser.ParseFile(source)
    return merges
