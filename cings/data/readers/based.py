"""Based's DROP, SQuAD, SWDE and FDA: documents that end in a sentence to finish."""

import re
from collections.abc import Iterator

from cings.data.examples import Example, Passage
from cings.data.readers.reader import Reader
from cings.data.records.record import Record

_INSTRUCTION = "Finish the sentence using previous context."
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n")


class BasedReader(Reader):
    columns = ("id", "text", "key", "value", "context", "question", "answers")

    @classmethod
    def recognises(cls, record: Record) -> bool:
        """Its DROP looks like a native row, and is taken by name."""
        is_native = record.has("answers", "answer", "response", "output", "completion", "messages")
        return {"text", "value"} <= record.fields.keys() and not is_native

    def read(self, record: Record) -> Iterator[Example]:
        if self.need_answers:
            record.require("value", "answers")
        document, cue = _document_and_cue(record)
        passages = [Passage(document)] if document else []
        answers = record.texts("value", "answers")
        example = Example.from_question(
            _INSTRUCTION if cue.strip() else "",
            passages,
            answers,
            id=record.id,
            origin=record.origin,
        )
        yield example.with_last_turn(cue=cue)


def _document_and_cue(record: Record) -> tuple[str, str]:
    """The cue keeps a line break that stood before it."""
    text, key = record.text("text", "context").strip(), record.optional_text("key").strip()
    cue = f"{key}:" if key else record.optional_text("question").strip()
    if not record.has("text"):  # DROP, whose context may or may not repeat the cue
        while cue and _ends_with(text, cue):
            text = text[: -len(cue)].rstrip()
        return text and f"{text.rstrip('.')}.", cue
    if cue and _ends_with(text, cue):
        start = len(text) - len(cue)
    elif key:
        return text, f"\n{cue}"
    else:
        start = max((end.end() for end in _SENTENCE_END.finditer(text)), default=0)
    document = text[:start].rstrip()
    return document, "\n" * ("\n" in text[len(document) : start]) + text[start:]


def _ends_with(text: str, cue: str) -> bool:
    return text[-len(cue) :].lower() == cue.lower()
