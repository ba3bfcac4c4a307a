"""MMBench: a table with images in base64, and a row for each order of a question's options."""

import base64
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from cings.data.examples import Example
from cings.data.predictions import Prediction
from cings.data.readers.benchmark import (
    BenchmarkReader,
    find_file,
    lettered,
)
from cings.data.records.files import read_file
from cings.data.records.record import Record
from cings.judge.client import Form, Question, one_of
from cings.scoring.rules import Counts, Figures, Rows, Rules, ScoringContext, Totals
from cings.scoring.scores import Measure

_ROTATION_STRIDE = 1_000_000

_WORD = re.compile(r"[^\s.()\[\],:;!*#{}]+")
_LETTER = Form({"letter": one_of("ABCDZ")}, str)
_MATCHING = (
    'Above are a multiple-choice question and a free-form "reply" to it. Which option does the '
    "reply mean? Do not answer the question yourself. Write that option's letter and nothing else, "
    "or Z if the reply means none of them."
)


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


class MmBench(Rules):
    measures = (
        Measure("circular_accuracy", "circular accuracy"),
        Measure("first_accuracy", "first order only"),
        Measure("row_accuracy", "all rows"),
    )

    def annotate(self, rows: Rows, tools: ScoringContext) -> list[Prediction]:
        """As in the official tool, a judge, if there is one, reads what the rules cannot."""
        if not tools.judge:
            return list(rows)
        unclear = [row for row in rows if _letter(row) is None and not row.is_empty]
        materials = ({"question": row.question, "reply": row.prediction} for row in unclear)
        questions = [Question(one, _MATCHING, _lone_letter, form=_LETTER) for one in materials]
        letters = zip(unclear, tools.judge.ask(questions), strict=True)
        found = {row.id: replace(row, findings={"letter": one}) for row, one in letters if one}
        return [found.get(row.id, row) for row in rows]

    def unit(self, row: Prediction) -> str:
        return str(row.gold["question"])

    def is_whole(self, unit: Rows) -> bool:
        """Some questions have only three orders of their four options."""
        return len(unit) >= min(3, len(unit[0].gold["options"]))

    def is_right(self, row: Prediction) -> bool:
        return (_letter(row) or row.findings.get("letter")) == row.answers[0]

    def count(self, row: Prediction) -> Counts:
        is_first, is_right = row.id == self.unit(row), self.is_right(row)
        return {
            "rows": 1,
            "right": is_right,
            "firsts": is_first,
            "right_firsts": is_first and is_right,
            "unclear": _letter(row) is None,
            "matched": "letter" in row.findings,
        }

    def count_unit(self, rows: Rows) -> Counts:
        return {
            "questions": 1,
            "solved": all(map(self.is_right, rows)),
            "incomplete": not self.is_whole(rows),
        }

    def figures(self, totals: Totals) -> Figures:
        return {
            "circular_accuracy": totals.percent("solved", "questions"),
            "first_accuracy": totals.percent("right_firsts", "firsts"),
            "row_accuracy": totals.percent("right", "rows"),
            "questions": totals["questions"],
            "incomplete_questions": totals["incomplete"],
            "unclear_rows": totals["unclear"],
            "judged_rows": totals["matched"],
        }


def _letter(row: Prediction) -> str | None:
    """The one option whose letter stands alone in the reply, or else whose text is in it."""
    options, words = row.gold["options"], _WORD.findall(row.prediction)
    letters = [letter for letter in options if letter in words]
    may_be_article = letters == ["A"] and len(words) > 3 and re.search(r"\bA [a-z]", row.prediction)
    if len(letters) != 1 or may_be_article:
        letters = [key for key, text in options.items() if text.lower() in row.prediction.lower()]
    return letters[0] if len(letters) == 1 else None


def _lone_letter(reply: str) -> str | None:
    words = _WORD.findall(reply)
    return words[0] if len(words) == 1 and words[0] in ("A", "B", "C", "D", "Z") else None


READER, RULES = MmBenchReader, MmBench()
