"""SQuAD, as the original nested JSON or as the Hub's flat rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count

from cings.data.examples import REFUSAL, Example, Passage
from cings.data.fields import answers_in
from cings.data.readers.reader import Reader
from cings.data.records.record import Record


@dataclass(frozen=True)
class SquadReader(Reader):
    _numbers: Iterator[int] = field(default_factory=lambda: count(1), init=False)

    columns = ("id", "question", "context", "answers")

    @classmethod
    def recognises(cls, record: Record) -> bool:
        is_nested = record.has("data", "paragraphs") and not record.has("question", "instruction")
        is_flat = isinstance(record.fields.get("answers"), dict) and record.has("question")
        return is_nested or (is_flat and isinstance(record.fields.get("context"), str))

    def read(self, record: Record) -> Iterator[Example]:
        if not record.has("data", "paragraphs"):
            record.require("data", "question")
            yield self._example(record, record.text("context"))
            return
        questions = (
            (question, paragraph.text("context"))
            for article in (record.records("data") if record.has("data") else [record])
            for paragraph in article.records("paragraphs")
            for question in paragraph.records("qas")
        )
        # The articles of one file arrive as rows, and its questions are numbered throughout.
        is_article = record.origin.endswith("]")
        row, numbers = ("row-1", self._numbers) if is_article else (record.id, count(1))
        for (question, context), number in zip(questions, numbers, strict=False):
            example = self._example(question, context)
            yield (
                example if question.optional_text("id") else replace(example, id=f"{row}-{number}")
            )

    def _example(self, row: Record, context: str) -> Example:
        if self.need_answers:
            row.require("answers")
        passages = [Passage(context)] if context.strip() else []
        answers = answers_in(row, "answers")
        example = Example.from_question(
            row.text("question"), passages, answers, id=row.id, origin=row.origin
        )
        if row.flag("is_impossible") or (row.has("answers") and not answers):
            return replace(example, answerable=False).with_last_turn(reply=(*passages, REFUSAL))
        return example
