"""DROP as its authors publish it: one object that maps ids to passages with their questions."""

from collections.abc import Iterator

from cings.data.examples import Example
from cings.data.fields import passages_in
from cings.data.readers.reader import Reader
from cings.data.records.record import Record


class DropReader(Reader):
    columns = ()

    @classmethod
    def recognises(cls, record: Record) -> bool:
        first = next(iter(record.fields.values()), None)
        return isinstance(first, dict) and Record(first, record.origin).has("qa_pairs")

    def read(self, record: Record) -> Iterator[Example]:
        for name in record.fields:
            section = record.child(name, record.take(name)[1])
            section.require("passage")
            passages = passages_in(section, "passage")
            for number, pair in enumerate(section.records("qa_pairs"), start=1):
                given = [key for key in ("answer", "validated_answers") if pair.has(key)]
                texts = (text for key in given for one in pair.records(key) for text in _texts(one))
                yield Example.from_question(
                    pair.text("question"),
                    passages,
                    tuple(dict.fromkeys(filter(None, texts))),
                    id=f"{name}-{number}",
                    origin=pair.origin,
                )


def _texts(answer: Record) -> Iterator[str]:
    yield from answer.texts("number")
    yield from answer.texts("spans")
    for date in answer.optional_records("date"):
        yield " ".join(text for part in ("day", "month", "year") for text in date.texts(part))
