"""ScienceQA's test questions, of which about half have an image."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from cings.data.examples import IMAGE_TOKEN, Example
from cings.data.readers.vlm_benchmarks.reader import (
    BenchmarkReader,
    find_file,
    lettered,
    require_file,
)
from cings.data.records.files import read_object
from cings.data.records.record import Record
from cings.errors import CingsError

_LETTERS = "ABCDE"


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
