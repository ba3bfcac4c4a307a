"""Question-answering sets: SQuAD, DROP, Based's, NQ-Swap, NQ-Conflict, AmbigDocs and RAMDocs."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import cached_property
from itertools import count
from pathlib import Path

from cings.data.examples import REFUSAL, Disambiguation, Dropped, Example, Passage
from cings.data.fields import answers_in, as_passage, passages_in
from cings.data.readers.reader import Reader
from cings.data.records.files import read_file
from cings.data.records.record import Record

logger = logging.getLogger("cings")

_BASED_INSTRUCTION = "Finish the sentence using previous context."
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n")


_AMBIGDOCS_DOCUMENTS = 5  # Its authors show and score no more.
_WORD = re.compile(r"\w+")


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


class BasedReader(Reader):
    columns = ("id", "text", "key", "value", "context", "question", "answers")

    @classmethod
    def recognises(cls, record: Record) -> bool:
        """Based's DROP looks like a native row, so it is not recognised, only taken by name."""
        is_native = record.has("answers", "answer", "response", "output", "completion", "messages")
        return {"text", "value"} <= record.fields.keys() and not is_native

    def read(self, record: Record) -> Iterator[Example]:
        if self.need_answers:
            record.require("value", "answers")
        document, cue = _document_and_cue(record)
        passages = [Passage(document)] if document else []
        answers = record.texts("value", "answers")
        example = Example.from_question(
            _BASED_INSTRUCTION if cue.strip() else "",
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
    return document, ("\n" if "\n" in text[len(document) : start] else "") + text[start:]


def _ends_with(text: str, cue: str) -> bool:
    return text[-len(cue) :].lower() == cue.lower()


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


class NqConflictReader(Reader):
    columns = ("question", "context", "answer")

    @classmethod
    def recognises(cls, record: Record) -> bool:
        return record.has("ic_examples", "ico_examples")

    def read(self, record: Record) -> Iterator[Example | Dropped]:
        for column in self.columns:
            record.require(column)
        question, answers = record.text("question"), record.texts("answer")
        example = Example.from_question(
            question, passages_in(record, "context"), answers, id=record.id, origin=record.origin
        )
        if self._originals is None:
            yield example
            return
        asked, original = self._originals.get(record.number, ("", ()))
        if asked.split() != question.split():
            raise record.error(
                f"row {record.number} of {self._originals_file} does not ask the same question, "
                "and the two files are paired by position"
            )
        if original:
            yield replace(example, original_answers=original)
        else:
            yield Dropped(record.origin, "the original has no answer")

    @property
    def _originals_file(self) -> Path:
        edited = Path(self.path).expanduser()
        return edited.with_name(edited.name.replace("conflict", "orig"))

    @cached_property
    def _originals(self) -> dict[int, tuple[str, tuple[str, ...]]] | None:
        path = self._originals_file
        if path.name == Path(self.path).name or not path.is_file():
            logger.warning(
                "%s has no file of originals beside it, named with `orig` for `conflict`. So "
                "there is no memorisation ratio, and rows with no original answer stay in.",
                self.path,
            )
            return None
        rows = read_file(path, self.columns)
        return {row.number: (row.text("question"), row.texts("answer")) for row in rows}


class AmbigDocsReader(Reader):
    columns = ("qid", "question", "ambiguous_entity", "documents")

    @classmethod
    def recognises(cls, record: Record) -> bool:
        return record.has("ambiguous_entity")

    def read(self, record: Record) -> Iterator[Example]:
        name = record.text("ambiguous_entity").strip().removesuffix("(disambiguation)").strip()
        documents = _documents(record)[:_AMBIGDOCS_DOCUMENTS]
        entities = [(one.text("title"), one.texts("answer")) for one in documents]
        example = _example(record, documents, entities, name)
        yield replace(example, id=record.optional_text("qid").strip() or record.id)


class RamDocsReader(Reader):
    columns = ("question", "documents", "disambig_entity", "gold_answers")

    @classmethod
    def recognises(cls, record: Record) -> bool:
        return record.has("disambig_entity")

    def read(self, record: Record) -> Iterator[Example]:
        # Two entities may share an answer, so repeats must stay.
        names, answers = (
            [record.as_text(column, item) for item in record.items(column)[1]]
            for column in ("disambig_entity", "gold_answers")
        )
        if len(names) != len(answers):
            raise record.error(f"{len(names)} entities, but {len(answers)} 'gold_answers'")
        entities = [(name, (gold.strip(),)) for name, gold in zip(names, answers, strict=True)]
        yield _example(record, _documents(record), entities, name="")


def _documents(record: Record) -> list[Record]:
    stored = record.fields.get("documents")
    columns = stored.values() if isinstance(stored, dict) else ()
    if len({len(column) for column in columns if isinstance(column, list)}) > 1:
        raise record.error("the lists in 'documents' differ in length")
    return record.records("documents")


def _example(
    record: Record,
    documents: list[Record],
    entities: Sequence[tuple[str, tuple[str, ...]]],
    name: str,
) -> Example:
    question = record.text("question").strip()
    readings = tuple(
        Disambiguation(_about(question, entity.strip(), name), answers)
        for entity, answers in entities
        if any(answers)
    )
    passages = (passage for passage in map(as_passage, documents) if passage.text.strip())
    answers = tuple(dict.fromkeys(answer for reading in readings for answer in reading.answers))
    example = Example.from_question(question, passages, answers, id=record.id, origin=record.origin)
    return replace(example, disambiguations=readings)


def _about(question: str, entity: str, name: str) -> str:
    """The question, with the entity in place of the shared name or, failing that, after it."""
    named = name and re.search(re.escape(name), question, re.IGNORECASE)
    span = named.span() if named else _shared_name(question, re.split(r"[(,]", entity)[0])
    return (
        f"{question[: span[0]]}{entity}{question[span[1] :]}" if span else f"{question} ({entity})"
    )


def _shared_name(question: str, entity: str) -> tuple[int, int] | None:
    """The longest run of words that both have, if it looks like a name."""
    words = list(_WORD.finditer(question))
    matcher = SequenceMatcher(None, [word[0] for word in words], _WORD.findall(entity))
    first, _, size = matcher.find_longest_match()
    run = words[first : first + size]
    return None if all(word[0].islower() for word in run) else (run[0].start(), run[-1].end())
