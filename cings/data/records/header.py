"""A table's header: the line, perhaps below a title, that names most of the known columns."""

from collections.abc import Collection, Iterable

from cings.data.records.record import column_key
from cings.errors import CingsError

LINES_SEARCHED = 20


class NoHeaderError(CingsError):
    def __init__(self, table: str, known: Collection[str], lines: Iterable[str]) -> None:
        first = next((line.strip() for line in lines if line.strip()), "")
        start = f"starts with {first[:100]!r}" if first else "is blank there"
        super().__init__(
            f"{table}: no header in the first {LINES_SEARCHED} lines names any of "
            f"{', '.join(known)}.\nIt {start}."
        )


def count_known(cells: Iterable[str], known: Collection[str]) -> int:
    return len(set(known).intersection(map(column_key, cells)))


def header_of(cells: Iterable[str], known: Collection[str], origin: str) -> list[str]:
    header = list(map(column_key, cells))
    if repeated := [column for column in known if header.count(column) > 1]:
        raise CingsError(f"{origin}: two columns are named {repeated[0]!r}.")
    return header
