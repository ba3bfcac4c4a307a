"""LLaVA-Bench in the Wild: questions, descriptions and references, and a judge's saved reviews."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from cings.data.examples import Example
from cings.data.readers.vlm_benchmarks.reader import (
    REPLIES,
    BenchmarkReader,
    by_id,
    find_file,
    joined,
    require_file,
)
from cings.data.records.files import ending_of, read_file
from cings.data.records.record import Record

_REFERENCES = "answers_gpt4.jsonl"
_MARKS = re.compile(
    r"[\s*]*(\d{1,2}(?:\.\d+)?)(?:[ \t]*,[ \t]*|[ \t]+)(\d{1,2}(?:\.\d+)?)[ \t*]*(?:\r?\n|\Z)"
)


class LlavaWildReader(BenchmarkReader):
    task = "llava_wild"
    max_new_tokens = 1024
    columns = ("question_id", "image", "text", "question", "caption", "gpt_answer", "category")
    hub_splits = ("train",)
    answer_files = ("reviews/*.jsonl", "*eval*.jsonl", "review*.jsonl", "answers*.jsonl")

    @classmethod
    def official(cls, path: Path) -> Iterable[Record] | None:
        if ending_of(path) == ".parquet" or not find_file(path, "questions.jsonl", "context.jsonl"):
            return None
        is_questions = path.is_file() and path.name not in ("context.jsonl", _REFERENCES)
        return cls._joined(path if is_questions else require_file(path, "questions.jsonl"))

    @classmethod
    def _joined(cls, questions: Path) -> Iterator[Record]:
        contexts, references = (
            require_file(questions, name) for name in ("context.jsonl", _REFERENCES)
        )
        captions = by_id(read_file(contexts, cls.columns), "image")
        answers = by_id(read_file(references, cls.columns), "question_id")
        for record in read_file(questions, cls.columns):
            yield record.with_fields(
                caption="\n".join(joined(record, "image", captions, contexts).texts("caption")),
                gpt_answer=joined(record, "question_id", answers, references).text("text"),
            )

    @classmethod
    def saved_answers(cls, files: Sequence[Path]) -> Iterator[Record]:
        """Each file of reviews is one pass of the judge over the same answers."""
        files = [file for file in files if file.name != _REFERENCES] or files
        first = next(super().saved_answers(files), None)
        if not first or first.has(*REPLIES) or not first.has("tuple", "content"):
            yield from super().saved_answers(files)
            return
        passes = {file: by_id(read_file(file, cls.columns), "question_id") for file in files}
        for review in {key: one for rows in passes.values() for key, one in rows.items()}.values():
            same = [joined(review, "question_id", rows, file) for file, rows in passes.items()]
            if len({one.optional_text("answer2_id") for one in same}) > 1:
                raise review.error("the files review different answers. Name one model's reviews")
            yield review.with_fields(prediction="", findings={"original": list(map(_marks, same))})

    def read(self, record: Record) -> Iterator[Example]:
        id = record.text("question_id").strip()
        category = record.text("category").strip().lower().removeprefix("llava_bench_")
        if record.has("findings"):  # A review says nothing of the question.
            yield self.example(record, id, "?", ("?",), category=category)
            return
        question, caption = record.filled_text("text", "question"), record.text("caption").strip()
        answers = record.texts("gpt_answer")
        yield self.example(record, id, question, answers, category=category, caption=caption)


def read_marks(reply: str) -> list[float] | None:
    found = _MARKS.match(reply)
    marks = list(map(float, found.groups())) if found else []
    return marks if marks and all(1 <= mark <= 10 for mark in marks) else None


def _marks(review: Record) -> list[float] | None:
    """LLaVA's script writes -1 for a reply that it could not read, and averages that in."""
    stated = " ".join(map(str, review.items("tuple")[1]))
    return read_marks(stated or review.optional_text("content"))
