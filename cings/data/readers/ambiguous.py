"""AmbigDocs and RAMDocs: a question about a name that several entities share, with documents."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from cings.data.examples import Disambiguation, Example
from cings.data.fields import as_passage
from cings.data.readers.reader import Reader
from cings.data.records.record import Record

_AMBIGDOCS_DOCUMENTS = 5  # Its authors show and score no more.
_WORD = re.compile(r"\w+")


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
