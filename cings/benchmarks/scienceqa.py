"""ScienceQA's test questions, of which about half have an image."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from cings.data.examples import IMAGE_TOKEN, Example
from cings.data.predictions import Prediction
from cings.data.readers.benchmark import (
    BenchmarkReader,
    find_file,
    lettered,
    require_file,
)
from cings.data.records.files import read_object
from cings.data.records.record import Record
from cings.errors import CingsError
from cings.scoring.rules import Counts, Figures, Rules, Totals
from cings.scoring.scores import Measure

_LETTERS = "ABCDE"

_LETTER = re.compile(r"([A-E])(?:\Z|\. )")
_SENTENCE = re.compile(r"The answer is ([A-Z]).")


class ScienceQaReader(BenchmarkReader):
    task = "scienceqa"
    columns = ("id", "question", "choices", "answer", "hint", "image")
    hub_subset = "ScienceQA-IMG"
    answer_files = ("*_output.json*", "answers*.jsonl", "*.jsonl")

    @classmethod
    def official(cls, path: Path) -> Iterable[Record] | None:
        if path.is_dir() and not find_file(path, "problems.json"):
            outputs = find_file(path, cls.answer_files[0])
            return cls.saved_answers([outputs]) if outputs else None
        if path.is_dir() or path.name in ("problems.json", "pid_splits.json"):
            return cls._test_problems(require_file(path, "problems.json"))
        return cls.saved_answers([path])

    @classmethod
    def _test_problems(cls, file: Path) -> Iterator[Record]:
        problems, splits = read_object(file), require_file(file, "pid_splits.json")
        for id in Record(read_object(splits), str(splits)).texts("test"):
            if id not in problems:
                raise CingsError(f"{file} lacks the problem {id}, which {splits} names.")
            problem = Record(problems[id], f"{file}, {id}")
            image = problem.optional_text("image")
            yield problem.with_fields(id=id, image=image and f"test/{id}/{image}")

    @classmethod
    def saved_answers(cls, files: Sequence[Path]) -> Iterator[Record]:
        """LLaVA's script writes the right and wrong rows as two lists, and a map of the replies."""
        for record in super().saved_answers(files):
            if record.has("incorrect"):
                yield from (*record.records("correct"), *record.records("incorrect"))
            elif record.has("outputs"):
                for id, text in record.mapping("outputs").items():
                    yield Record({"id": id, "prediction": text}, f"{record.origin}, {id}")
            else:
                yield record

    def read(self, record: Record) -> Iterator[Example]:
        id = record.optional_text("question_id").strip() or record.id
        if record.has("ground_truth"):
            question = record.text("question").replace(IMAGE_TOKEN, "").strip()
            has_image = record.flag("is_multimodal")
            yield self.example(
                record, id, question, record.texts("ground_truth"), has_image=has_image
            )
            return
        record.require("choices")
        choices, answer = record.items("choices")[1], record.text("answer").strip()
        if len(choices) > len(_LETTERS) or answer not in map(str, range(len(choices))):
            raise record.error(
                f"'answer' should number one of at most five choices from 0, not {answer!r}"
            )
        hint, question = record.optional_text("hint").strip(), record.filled_text("question")
        asked = f"Context: {hint}\n{question}" if hint else question
        question = lettered(asked, dict(zip(_LETTERS, choices, strict=False)))
        has_image = bool(record.fields.get("image"))
        yield self.example(record, id, question, (_LETTERS[int(answer)],), has_image=has_image)


class ScienceQa(Rules):
    measures = (Measure("image_accuracy", "with an image"), Measure("accuracy", "all"))

    def unit(self, row: Prediction) -> str:
        return row.id

    def part(self, row: Prediction) -> str:
        return "image" if row.gold["has_image"] else "text"

    def is_right(self, row: Prediction) -> bool:
        return _letter(row.prediction) == row.answers[0]

    def count(self, row: Prediction) -> Counts:
        part, is_unclear = self.part(row), _letter(row.prediction) is None
        return {f"{part}:rows": 1, f"{part}:right": self.is_right(row), "unclear": is_unclear}

    def figures(self, totals: Totals) -> Figures:
        right, rows = (
            totals[f"image:{what}"] + totals[f"text:{what}"] for what in ("right", "rows")
        )
        return {
            "image_accuracy": totals.percent("image:right", "image:rows"),
            # Without the text questions, this would pass for the score on the whole test set.
            "accuracy": 100 * right / rows if "text:rows" in totals else np.nan,
            "image_rows": totals["image:rows"],
            "unclear_rows": totals["unclear"],
        }


def _letter(reply: str) -> str | None:
    if opening := _LETTER.match(reply):
        return opening[1]
    stated = _SENTENCE.findall(reply)
    return stated[0] if len(stated) == 1 else None


READER, RULES = ScienceQaReader, ScienceQa()
