"""MME: tab-separated text, either beside each image or in one file for each subtask."""

import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from cings.data.examples import Example
from cings.data.predictions import Prediction
from cings.data.readers.benchmark import (
    IN_SHORT,
    BenchmarkReader,
    bare_question,
    yes_or_no,
)
from cings.data.records.files import read_lines
from cings.data.records.record import Record
from cings.errors import CingsError
from cings.scoring.matching import leading_yes_or_no
from cings.scoring.rules import Counts, Figures, Rows, Rules, Totals
from cings.scoring.scores import Measure

PERCEPTION = (
    "existence",
    "count",
    "position",
    "color",
    "posters",
    "celebrity",
    "scene",
    "landmark",
    "artwork",
    "ocr",
)
COGNITION = ("commonsense_reasoning", "numerical_calculation", "text_translation", "code_reasoning")
_SUBTASKS = (*PERCEPTION, *COGNITION)
_IMAGE_ENDINGS = (".jpg", ".png", ".jpeg")


class MmeReader(BenchmarkReader):
    task = "mme"
    columns = ("question_id", "question", "answer", "category", "image")
    answer_files = ("answers*.jsonl", "*.txt", "*/*.txt")

    @classmethod
    def official(cls, path: Path) -> Iterable[Record] | None:
        if path.is_file():
            return _subtask_file(path) if path.suffix.lower() == ".txt" else None
        if folders := [one for one in sorted(path.glob("*/")) if one.name.lower() in _SUBTASKS]:
            return chain.from_iterable(map(_subtask_folder, folders))
        found = (
            [one for one in sorted(path.glob(pattern)) if one.stem.lower() in _SUBTASKS]
            for pattern in cls.answer_files[1:]
        )
        files = next(filter(None, found), None)
        # The official tool ships the same questions twice: blank, and with an example's replies.
        first = [file for file in files or () if files and file.parent == files[0].parent]
        return chain.from_iterable(map(_subtask_file, first)) if first else None

    @classmethod
    def saved_answers(cls, files: Sequence[Path]) -> Iterator[Record]:
        for file in files:
            is_text = file.suffix.lower() == ".txt"
            rows = list(_subtask_file(file) if is_text else super().saved_answers([file]))
            if is_text and not any(row.has("prediction") for row in rows):
                raise CingsError(f"{file} has no replies, which belong in a fourth column.")
            # An editor may trim the tab before an empty reply.
            yield from (
                row.with_fields(prediction="") if is_text and not row.has("prediction") else row
                for row in rows
            )

    @classmethod
    def answer_id(cls, answer: Record, known: Collection[str]) -> str:
        return _id(answer) if answer.has("question_id") else super().answer_id(answer, known)

    def read(self, record: Record) -> Iterator[Example]:
        id = _id(record)
        subtask, pair = id.partition("/")[0], id.rpartition("/")[0]
        if subtask not in _SUBTASKS:
            raise record.error(f"the subtask {subtask!r} is not one of {', '.join(_SUBTASKS)}")
        question = f"{bare_question(record.filled_text('question'))}\n{IN_SHORT}"
        yield self.example(
            record, id, question, yes_or_no(record, "answer"), subtask=subtask, pair=pair
        )


def _id(record: Record) -> str:
    """An image's two questions share its name, and only their wording tells them apart."""
    image = Path(record.text("question_id").strip())
    subtask = record.optional_text("category").strip() or next(iter(image.parts), "")
    wording = zlib.crc32(bare_question(record.text("question", "prompt")).encode())
    return f"{subtask.lower()}/{image.stem}/{wording:08x}"


def _subtask_file(file: Path) -> Iterator[Record]:
    for origin, line in read_lines(file):
        cells = _cells(origin, line, ("file", "question", "answer"), "prediction")
        name = f"{file.stem}/{cells.pop('file').strip()}"
        yield Record({**cells, "question_id": name, "image": name}, origin)


def _subtask_folder(folder: Path) -> Iterator[Record]:
    for file in sorted([*folder.glob("*.txt"), *folder.glob("questions_answers_YN/*.txt")]):
        places = [
            folder / inner / f"{file.stem}{end}"
            for inner in ("", "images")
            for end in _IMAGE_ENDINGS
        ]
        image = next(filter(Path.is_file, places), places[0]).relative_to(folder.parent).as_posix()
        for origin, line in read_lines(file):
            cells = _cells(origin, line, ("question", "answer"))
            yield Record({**cells, "question_id": image, "image": image}, origin)


def _cells(origin: str, line: str, required: Sequence[str], *optional: str) -> dict[str, str]:
    cells = line.split("\t", len(required) + len(optional) - 1)
    if len(cells) < len(required):
        raise CingsError(f"{origin}: expected {', '.join(required)}, with tabs between.")
    return dict(zip((*required, *optional), cells, strict=False))


class Mme(Rules):
    measures = (
        Measure("perception", "perception", top=200 * len(PERCEPTION)),
        Measure("cognition", "cognition", top=200 * len(COGNITION)),
        Measure("accuracy", "accuracy"),
    )

    def unit(self, row: Prediction) -> str:
        return row.gold["pair"]

    def part(self, row: Prediction) -> str:
        return "cognition" if row.gold["subtask"] in COGNITION else "perception"

    def is_whole(self, unit: Rows) -> bool:
        return len(unit) == 2

    def is_right(self, row: Prediction) -> bool:
        return _official_reading(row.prediction) == row.answers[0]

    def count(self, row: Prediction) -> Counts:
        subtask, said = row.gold["subtask"], _official_reading(row.prediction)
        return {
            "rows": 1,
            "right": self.is_right(row),
            f"{subtask}:rows": 1,
            f"{subtask}:right": self.is_right(row),
            "unclear": said is None or said != leading_yes_or_no(row.prediction),
        }

    def count_unit(self, rows: Rows) -> Counts:
        subtask = rows[0].gold["subtask"]
        if not self.is_whole(rows):
            return {"unpaired": len(rows)}
        return {f"{subtask}:pairs": 1, f"{subtask}:both": all(map(self.is_right, rows))}

    def figures(self, totals: Totals) -> Figures:
        """A sum is undefined unless all its subtasks are there."""
        subtasks = {
            name: totals.percent(f"{name}:right", f"{name}:rows")
            + totals.percent(f"{name}:both", f"{name}:pairs")
            for name in totals.groups("rows")
        }
        return {
            "perception": sum(subtasks.get(name, np.nan) for name in PERCEPTION),
            "cognition": sum(subtasks.get(name, np.nan) for name in COGNITION),
            "accuracy": totals.percent("right", "rows"),
            **subtasks,
            "unclear_rows": totals["unclear"],
            "unpaired_rows": totals["unpaired"],
        }


def _official_reading(reply: str) -> str | None:
    """It looks within four characters, so "Not sure" and "Snow" are both a no."""
    return next((word for word in ("yes", "no") if word in reply.lower()[:4]), None)


READER, RULES = MmeReader, Mme()
