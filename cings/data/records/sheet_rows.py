"""The first sheet of an Excel workbook, perhaps with a title above its header."""

import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

from cings.data.records.header import LINES_SEARCHED, NoHeaderError, count_known, header_of
from cings.data.records.record import Cell
from cings.errors import CingsError, first_line

MAX_UNPACKED_BYTES = 2**31
_DAMAGE = (OSError, zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError, TypeError)


def sheet_rows(path: Path, known: Collection[str]) -> Iterator[tuple[str, object]]:
    rows = enumerate(_cells(path), start=1)
    top = list(islice(rows, LINES_SEARCHED))
    matches = [count_known(cells, known) for _, cells in top]
    if not any(matches):
        raise NoHeaderError(f"{path}, first sheet", known, (" ".join(cells) for _, cells in top))
    line, cells = top[matches.index(max(matches))]
    header = header_of(cells, known, f"{path}, row {line}")
    for number, cells in chain(top[line:], rows):
        if any(map(str.strip, cells)):
            fields = zip(header, chain(cells, [""] * len(header)), strict=False)
            yield f"{path}, row {number}", {name: Cell(cell) for name, cell in fields if name}


def _cells(path: Path) -> Iterator[list[str]]:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise CingsError(f"{path} unpacks to more than {MAX_UNPACKED_BYTES:,} bytes.")
        with (
            path.open("rb") as file,
            closing(load_workbook(file, read_only=True, data_only=True)) as book,
        ):
            sheet = book.worksheets[0]
            sheet.reset_dimensions()  # Some writers state them wrongly, which would lose rows.
            for row in sheet.iter_rows(values_only=True):
                yield ["" if value is None else str(value) for value in row]
    except _DAMAGE as error:
        raise CingsError(f"{path} cannot be read as a workbook: {first_line(error)}") from error
