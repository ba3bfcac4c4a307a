"""Passages and gold answers, in the spellings that datasets and RAG tools give them."""

from collections.abc import Iterator, Mapping

from cings.data.examples import Disambiguation, Passage
from cings.data.records.cells import Cell, without_point_zero
from cings.data.records.record import Record

PASSAGE_TEXT = (
    "text",
    "page_content",
    "passage_text",
    "content",
    "contents",
    "wiki_context",
    "search_context",
)
_SELECTING_MARKS = ("isgold", "is_selected")


def passages_in(record: Record, *names: str) -> tuple[Passage, ...]:
    return tuple(passage for passage, _ in passages_with_sources(record, *names))


def passages_with_sources(record: Record, *names: str) -> Iterator[tuple[Passage, Record | None]]:
    """Each passage that has text, and the object that it was, if it was one."""
    name, items = record.items(*names)
    for index, item in enumerate(items):
        if isinstance(item, list) and len(item) == 2 and isinstance(item[1], list):  # HotpotQA's
            item = {"title": item[0], "sentences": item[1]}
        source = record.child(name, item, index) if isinstance(item, Mapping) else None
        passage = as_passage(source) if source else Passage(record.as_text(name, item))
        if passage.text.strip():
            yield passage, source
        elif passage.title.strip() or passage.id:
            record.notes.append("a passage with no text is left out")


def as_passage(source: Record) -> Passage:
    if source.has("sentences") and not source.has(*PASSAGE_TEXT):
        sentences = (source.as_text("sentences", one) for one in source.items("sentences")[1])
        text = " ".join(filter(None, map(str.strip, sentences)))
    else:
        text = source.text(*PASSAGE_TEXT)
    title = source.optional_text("title")
    if not title and source.has("page_content") and source.mapping("metadata"):  # LangChain's
        title = source.child("metadata", source.mapping("metadata"), 0).optional_text("title")
    has_id = isinstance(source.fields.get("id"), str | int | float)
    is_gold = is_selected(source) | source.flag("gold")
    is_marked = is_gold or source.fields.get("gold") is not None or source.has(*_SELECTING_MARKS)
    return Passage(
        text, title, source.optional_text("id") if has_id else "", is_gold if is_marked else None
    )


def is_selected(source: Record) -> bool:
    """Whether the file marks the passage as gold among retrieved ones."""
    return any([*map(source.flag, _SELECTING_MARKS), stands_in_front(source)])


def stands_in_front(source: Record) -> bool:
    """The paper's own files put gold passages before the retrieved, with this for a score."""
    return source.fields.get("score") == "gold" and bool(source.take("score"))


def answers_in(record: Record, *names: str) -> tuple[str, ...]:
    """Texts, or objects as SQuAD, TriviaQA and KILT have them."""
    name, items = record.items(*names)
    answers: list[str] = []
    for index, item in enumerate(items):
        if isinstance(item, Mapping):
            source = record.child(name, item, index)
            source.require("text", "value", "answer")
            answers += [*source.texts("text", "value", "answer"), *source.texts("aliases")]
            continue
        text = record.as_text(name, item).strip()
        # A table cannot tell the year 1901.0 from the version 2.0, so both spellings are right.
        answers += [without_point_zero(text), text] if isinstance(item, Cell) else [text]
    return tuple(dict.fromkeys(filter(None, answers)))


def disambiguations_in(record: Record) -> tuple[Disambiguation, ...]:
    readings = []
    for item in record.optional_records("disambiguations"):
        if not (answers := item.texts("answers", "answer")):
            raise item.error("it has no 'answers'")
        found = None if item.fields.get("found") is None else item.text("found")
        readings.append(Disambiguation(item.text("question"), answers, found))
    return tuple(readings)
