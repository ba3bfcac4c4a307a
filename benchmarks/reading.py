"""Shows how the time and memory of reading grow with a file, in each format that we parse.

python -m benchmarks.reading
"""

import csv
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import psutil
from openpyxl import Workbook

from benchmarks.measure import print_header, print_row
from cings.data.marked_context import MarkedContext
from cings.data.source import DataSource

_USUAL_ROWS = 20_000
_PASSAGE = (
    "The river town was built by a king in the year of the long war, and has one bridge. " * 6
)
_ROWS_BETWEEN_LOOKS = 1000

Rows = Iterator[dict[str, Any]]


def _ragas(count: int) -> Rows:
    for n in range(count):
        asked = {"user_input": f"Who built town {n}?", "retrieved_contexts": [_PASSAGE, f"{n}."]}
        yield asked | {"response": "A queen", "reference": "A king"}


def _log(count: int, path: Path) -> None:
    with path.open("w") as file:
        for row in _ragas(count):
            documents = "".join(f"<doc>{text}</doc>" for text in row["retrieved_contexts"])
            said = {"system": documents, "user": row["user_input"], "assistant": row["reference"]}
            messages = [{"role": role, "content": text} for role, text in said.items()]
            print(json.dumps({"messages": messages}), file=file)


def _wrapped(count: int, path: Path) -> None:
    path.write_text(json.dumps({"examples": list(_ragas(count))}))


def _cells(count: int) -> Iterator[list[str]]:
    yield list(next(_ragas(1)))
    yield from (list(map(str, row.values())) for row in _ragas(count))


def _table(count: int, path: Path) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter="\t").writerows(_cells(count))


def _workbook(count: int, path: Path) -> None:
    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    for cells in _cells(count):
        sheet.append(cells)
    book.save(path)


_FILES: dict[str, Callable[[int, Path], None]] = {
    "log.jsonl": _log,
    "wrapped.json": _wrapped,
    "table.tsv": _table,
    "workbook.xlsx": _workbook,
}


def _read(path: Path) -> tuple[float, int]:
    """Seconds, and the most memory that the process held."""
    start, peak = time.perf_counter(), 0
    source = DataSource(str(path), marked=MarkedContext.of("doc", None))
    for number, _ in enumerate(source.stream([])[0]):
        if number % _ROWS_BETWEEN_LOOKS == 0:
            peak = max(peak, psutil.Process().memory_info().rss)
    return time.perf_counter() - start, peak


if __name__ == "__main__":
    print_header("file", "rows a second", "time at ten times the rows", "memory there")
    fresh = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as scratch, fresh:
        for name, write in _FILES.items():
            figures = []
            for count in (_USUAL_ROWS, 10 * _USUAL_ROWS):
                write(count, Path(scratch, name))
                figures.append(fresh.submit(_read, Path(scratch, name)).result())
            (seconds, memory), (longer, more) = figures
            rate = f"{_USUAL_ROWS / seconds:,.0f}"
            print_row(name, rate, f"{longer / seconds:.1f}x", f"{more / memory:.2f}x")
