"""ImageInWords' 400 descriptions, with CapMAS's questions where the user has them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from cings.data.examples import Example
from cings.data.readers.vlm_benchmarks.reader import BenchmarkReader, find_file
from cings.data.records.files import read_file, read_object
from cings.data.records.record import Record

_PROMPT = "Describe the given image in a very detailed manner."


class CapMasReader(BenchmarkReader):
    task = "capmas"
    max_new_tokens = 1024
    columns = ("image/key", "iiw", "dataset", "image", "caption")
    answer_files = ("captions*.json", "answers*.jsonl")

    @classmethod
    def official(cls, path: Path) -> Iterable[Record]:
        file = find_file(path, "data*.jsonl", "data/data.jsonl") if path.is_dir() else path
        rows = read_file(file or path / "data.jsonl", cls.columns)
        # CapMAS's own file holds other datasets too.
        return (row for row in rows if row.optional_text("dataset").upper() in ("", "IIW-400"))

    @classmethod
    def saved_answers(cls, files: Sequence[Path]) -> Iterator[Record]:
        for file in files:
            first = next(super().saved_answers([file]), None)
            if first and first.has("id", "question_id"):
                yield from super().saved_answers([file])
            else:
                for name, caption in read_object(file).items():
                    yield Record({"id": name, "prediction": caption}, f"{file}, {name}")

    @classmethod
    def answer_id(cls, answer: Record, known: Collection[str]) -> str:
        return Path(super().answer_id(answer, known)).stem

    def read(self, record: Record) -> Iterator[Example]:
        key = Path(record.text("image/key", "image").strip()).stem
        image, answers = f"{key}.jpg", record.texts("iiw", "caption")
        gold = {"image": image, **self._quiz(key)}
        yield self.example(record.with_fields(image=image), key, _PROMPT, answers, **gold)

    def _quiz(self, key: str) -> dict[str, list[str]]:
        if not (self._quizzes and (file := self._quizzes / f"{key}.json").is_file()):
            return {"questions": [], "keys": []}
        quiz = Record(read_object(file), str(file))
        questions, keys = (list(map(str, quiz.items(name)[1])) for name in ("questions", "answers"))
        if len(questions) != len(keys) or not keys:
            raise quiz.error(f"it has {len(questions)} questions and {len(keys)} answers")
        return {"questions": questions, "keys": [key.strip().upper() for key in keys]}

    @cached_property
    def _quizzes(self) -> Path | None:
        folders = ("vqa", "COVERAGE_TEST_VQA", "data/COVERAGE_TEST_VQA")
        return find_file(Path(self.path).expanduser(), *folders)
