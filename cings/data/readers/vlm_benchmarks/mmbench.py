"""MMBench: a table with images in base64, and a row for each order of a question's options."""

import base64
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from cings.data.examples import Example
from cings.data.readers.vlm_benchmarks.reader import (
    BenchmarkReader,
    find_file,
    lettered,
)
from cings.data.records.files import read_file
from cings.data.records.record import Record

_ROTATION_STRIDE = 1_000_000


class MmBenchReader(BenchmarkReader):
    task = "mmbench"
    columns = ("index", "question", "hint", "a", "b", "c", "d", "answer", "image")
    hub_subset = "en"
    hub_splits = ("dev",)
    answer_files = ("*.xlsx", "*.jsonl")

    @classmethod
    def official(cls, path: Path) -> Iterable[Record] | None:
        file = (
            find_file(path, "*dev*.tsv", "*DEV*.tsv", "*.tsv", "*.xlsx") if path.is_dir() else None
        )
        return read_file(file, cls.columns) if file else None

    def read(self, record: Record) -> Iterator[Example]:
        index = record.text("index").strip()
        if not index.isdecimal():
            raise record.error(f"'index' should be a whole number, not {index!r}")
        cells = {key: _cell(record, key.lower()) for key in "ABCD"}
        options = {key: text for key, text in cells.items() if text}
        answer = _cell(record, "answer").upper()
        if answer and answer not in cells:
            raise record.error(f"'answer' should be one of {', '.join(options)}, not {answer!r}")
        asked = "\n".join(filter(None, (_cell(record, "hint"), record.filled_text("question"))))
        gold = {"question": int(index) % _ROTATION_STRIDE, "options": options}
        shown = record.with_fields(image=self._shown_image(record))
        example = self.example(
            shown, index, lettered(asked, options), (answer,) * bool(answer), **gold
        )
        self._names[index] = example.image
        yield example

    def _shown_image(self, record: Record) -> object:
        """Newer files store an image once, and in other rows the index of the row that has it."""
        stored = record.take("image")[1]
        if not isinstance(stored, str | int) or not (text := str(stored).strip()):
            return stored
        if text.isdecimal():
            if text not in self._names:
                raise record.error(f"'image' points to the index {text}, which no earlier row has")
            return self._names[text]
        try:
            return {"bytes": base64.b64decode("".join(text.split()), validate=True)}
        except ValueError as error:
            raise record.error("'image' is not in base64") from error

    @cached_property
    def _names(self) -> dict[str, str]:
        return {}


def _cell(record: Record, column: str) -> str:
    text = record.optional_text(column).strip()
    return "" if text == "nan" else text
