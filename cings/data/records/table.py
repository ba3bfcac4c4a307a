"""What text tables and sheets share: finding the header, and naming a row's cells by it."""

from collections.abc import Collection, Iterable, Sequence

from cings.data.records.cells import Cell
from cings.data.records.paths import column_key
from cings.data.records.record import Noted
from cings.errors import CingsError

LINES_SEARCHED = 20
_ERROR_VALUES = {"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"}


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
