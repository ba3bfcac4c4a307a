"""LLaVA-Bench in the Wild: its questions, and a judge's marks for an answer beside a reference."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cings.data.examples import Example
from cings.data.predictions import Prediction
from cings.data.readers.benchmark import (
    REPLIES,
    BenchmarkReader,
    by_id,
    find_file,
    joined,
    require_file,
)
from cings.data.records.files import ending_of, read_file
from cings.data.records.record import Record
from cings.errors import CingsError
from cings.judge.client import Form, Question, one_of
from cings.scoring.rules import Counts, Figures, Rows, Rules, ScoringContext, Totals
from cings.scoring.scores import Measure, Scores

_REFERENCES = "answers_gpt4.jsonl"
_MARKS = re.compile(
    r"[\s*]*(\d{1,2}(?:\.\d+)?)(?:[ \t]*,[ \t]*|[ \t]+)(\d{1,2}(?:\.\d+)?)[ \t*]*(?:\r?\n|\Z)"
)

_RUBRIC = """\
Two assistants were asked the question above about a picture. You cannot see it, so go \
by its description. Grade each answer from 1 (worst) to 10 (best), as one overall mark for how \
helpful, relevant, accurate and detailed it is. Which answer comes first must not sway you.
Write the two marks alone on the first line, Assistant 1's and then Assistant 2's, with a space \
between. Give your reasons below that."""
_GROUNDING = """\
An answer has to keep to what is in the picture. Mark it down severely for any \
detail that it makes up."""
_FORM = Form({f"assistant_{n}_mark": one_of(range(1, 11)) for n in (1, 2)}, "{} {}".format)
_RUBRICS = ("original", "grounding")
_MAX_RUBRIC_BYTES = 2**20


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


class LlavaWild(Rules):
    """`findings` holds, by rubric, each review's marks for the reference and the answer."""

    measures = (
        Measure("grounding", "grounding rubric"),  # the one in the paper's table 2
        Measure("original", "original rubric"),
        Measure("conv", "conversation"),
        Measure("detail", "detail"),
        Measure("complex", "reasoning"),
    )
    needs_judge = True

    def check(self, rows: Rows, tools: ScoringContext) -> None:
        if tools.judge and "caption" not in rows[0].gold:
            raise CingsError("These are reviews. For a new judge, name the file of answers.")
        for category in {row.gold["category"] for row in rows} if tools.judge else ():
            assert tools.judge
            _rubrics(tools.judge.options.rubric, category)

    def annotate(self, rows: Rows, tools: ScoringContext) -> list[Prediction]:
        if not tools.judge:
            return list(rows)
        questions = [
            Question(_material(row), rubric, read_marks, form=_FORM)
            for row in rows
            for rubric in _rubrics(tools.judge.options.rubric, row.gold["category"])
        ]
        marks = iter(tools.judge.ask(questions))
        return [replace(row, findings={name: [next(marks)] for name in _RUBRICS}) for row in rows]

    def score(self, rows: Rows) -> Scores:
        has_answers = "caption" in rows[0].gold
        return super().score(rows) | ({} if has_answers else {"answer_words": None})

    def is_right(self, row: Prediction) -> bool:
        """Whether the judge marked the answer at least as high as the reference."""
        marks = list(filter(None, row.findings.get("original", ())))
        return bool(marks) and sum(answer - reference for reference, answer in marks) >= 0

    def count(self, row: Prediction) -> Counts:
        counts: dict[str, float] = {"unjudged": not row.findings}
        for rubric, reviews in row.findings.items():
            for number, marks in enumerate(reviews):
                counts["failed"] = counts.get("failed", 0) or marks is None
                for name in (rubric, f"{rubric}_{row.gold['category']}") if marks else ():
                    counts[f"{name}:{number}:reference"], counts[f"{name}:{number}:answer"] = marks
        return counts

    def figures(self, totals: Totals) -> Figures:
        """Each is a ratio of mean marks, averaged over the reviews. It can pass 100."""
        reviews: dict[str, list[Any]] = {}
        for review in totals.groups("reference"):
            name = review.rpartition(":")[0].removeprefix("original_")
            reviews.setdefault(name, []).append(
                totals.percent(f"{review}:answer", f"{review}:reference")
            )
        return {
            **dict.fromkeys(_RUBRICS, np.nan),
            **{name: np.mean(ratios, axis=0) for name, ratios in reviews.items()},
            "unjudged_rows": totals["unjudged"],
            "judge_failed_rows": totals["failed"],
        }


def _material(row: Prediction) -> dict[str, str]:
    return {
        "Description of the picture": row.gold["caption"],
        "Question": row.question,
        "Assistant 1": row.answers[0],
        "Assistant 2": row.prediction,
    }


def _rubrics(file: str | None, category: str) -> tuple[str, str]:
    """A file is one rubric as text or, like LLaVA's rule.json, one for each category."""
    path = Path(file or "").expanduser()
    rubric: Any = _RUBRIC
    grounding = _GROUNDING
    try:
        if file and path.stat().st_size > _MAX_RUBRIC_BYTES:
            raise ValueError(f"it may have at most {_MAX_RUBRIC_BYTES:,} bytes")
        if file:
            rubric = path.read_text(encoding="utf-8-sig")
        if path.suffix.lower() == ".json":
            rules = json.loads(rubric)
            rule = rules.get(f"llava_bench_{category}") or rules[category]
            rubric, grounding = rule["prompt"], rules.get("grounding", grounding)
        if not rubric.strip():
            raise ValueError("it is empty")
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise CingsError(f"{file} gives no rubric for {category!r} questions: {error!r}") from error
    return rubric.strip(), f"{rubric.strip()}\n{grounding}"


READER, RULES = LlavaWildReader, LlavaWild()
