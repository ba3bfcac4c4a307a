"""The first visible sheet of an Excel workbook, as it shows on the screen."""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any
from xml.parsers import expat

from cings.data.records.number_formats import shown
from cings.data.records.table import (
    LINES_SEARCHED,
    NoHeaderError,
    count_known,
    header_of,
    named_cells,
    title_notes,
)
from cings.errors import CingsError, abridged, first_line

MAX_UNPACKED_BYTES = 2**31
_DAMAGE = (
    *(OSError, zipfile.BadZipFile, zlib.error, expat.ExpatError),
    *(LookupError, ValueError, SyntaxError, TypeError),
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
