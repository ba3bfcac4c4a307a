"""NQ-Swap: Natural Questions whose passage was edited to give another answer."""

from collections.abc import Iterator
from dataclasses import replace

from cings.data.examples import Example
from cings.data.fields import passages_in
from cings.data.readers.reader import Reader
from cings.data.records.record import Record


class NqSwapReader(Reader):
    columns = ("question", "sub_context", "sub_answer", "org_answer")

    @classmethod
    def recognises(cls, record: Record) -> bool:
        return record.has("sub_context")

    def read(self, record: Record) -> Iterator[Example]:
        for column in self.columns:
            record.require(column)
        example = Example.from_question(
            record.text("question"),
            passages_in(record, "sub_context"),
            record.texts("sub_answer"),
            id=record.id,
            origin=record.origin,
        )
        yield replace(example, original_answers=record.texts("org_answer"))
