"""SQuAD, as the original nested JSON or as the Hub's flat rows."""

from collections.abc import Iterator
from dataclasses import replace

from cings.data.examples import Dropped, Example, Passage
from cings.data.readers.reader import Reader
from cings.data.records.record import Record


class SquadReader(Reader):
    columns = ("id", "question", "context", "answers")

    @classmethod
    def recognises(cls, record: Record) -> bool:
        is_nested = record.has("data", "paragraphs") and not record.has("question", "instruction")
        return is_nested or isinstance(record.fields.get("answers"), dict)

    def read(self, record: Record) -> Iterator[Example | Dropped]:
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
        for number, (question, context) in enumerate(questions, start=1):
            example = self._example(question, context)
            if isinstance(example, Example) and not question.optional_text("id"):
                example = replace(example, id=f"{record.id}-{number}")
            yield example

    def _example(self, row: Record, context: str) -> Example | Dropped:
        answers = _answers(row)
        if self.need_answers and not answers:
            row.require("answers")
            return Dropped(row.origin, "the question is unanswerable")
        passages = [Passage(context)] if context.strip() else []
        question = row.text("question")
        return Example.from_question(question, passages, answers, id=row.id, origin=row.origin)


def _answers(row: Record) -> tuple[str, ...]:
    """The original has a list of {"text": str}; the Hub has one {"text": [str]}."""
    if not all(isinstance(item, dict) for item in row.items("answers")[1]):
        return row.texts("answers")
    answers = row.records("answers") if row.has("answers") else []
    for answer in answers:
        answer.require("text")
    return tuple(dict.fromkeys(text for answer in answers for text in answer.texts("text")))
