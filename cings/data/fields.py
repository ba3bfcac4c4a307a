"""Passages and gold answers as datasets spell them, and which passages a row is given."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from cings.data.examples import Disambiguation, Dropped, Example, Passage
from cings.data.records.cells import Cell, without_point_zero
from cings.data.records.record import Record
from cings.errors import require_at_least

logger = logging.getLogger("cings")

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


ContextKind = Literal["gold", "none", "retrieved", "gold_and_retrieved"]
RETRIEVED_COLUMNS = ("ctxs", "top_contexts", "docs")
_NOT_GOLD = "passages that are not marked as gold are left out. --data.context retrieved has them"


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
    """Whether its score is "gold", as the paper's files mark the passages that they put first."""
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


@dataclass(frozen=True)
class ContextChoice:
    kind: ContextKind = "gold"
    top_k: int = 20

    def __post_init__(self) -> None:
        require_at_least(1, "--data.top_k", self.top_k)

    @property
    def is_retrieved(self) -> bool:
        return self.kind in ("retrieved", "gold_and_retrieved")

    @property
    def suffix(self) -> str:
        """For the name under which results are kept."""
        top = f"top{self.top_k}"
        suffixes = {
            "none": "-no_context",
            "retrieved": f"-{top}",
            "gold_and_retrieved": f"-gold_{top}",
        }
        return suffixes.get(self.kind, "")

    def warn_if_short(self, examples: Sequence[Example]) -> None:
        short = sum(len(example.turns[-1].passages) < self.top_k for example in examples)
        if self.is_retrieved and short:
            logger.warning(
                "%d rows have fewer than the %d passages of --data.top_k.", short, self.top_k
            )

    def applied(self, example: Example, record: Record) -> Example | Dropped:
        """Gives the row the chosen passages. Only evaluation applies `none`."""
        if not self.is_retrieved:
            return example
        if not record.has(*RETRIEVED_COLUMNS):
            raise record.error("no retrieved passages in 'ctxs'. `cings retrieve` adds them")
        found = retrieved_passages(record)
        gold = example.turns[-1].passages
        if len(gold) > 1 and gold == tuple(dict.fromkeys(found)):  # These are only the retrieved.
            gold = ()
        if self.kind == "gold_and_retrieved":
            if not gold:
                return Dropped(example.origin, "no passage is marked as gold")
            others = (one for one in found if str(one) != str(gold[0]))
            found = (replace(gold[0], gold=True), *others)
        if len(found) > self.top_k:
            record.notes.append(f"passages past --data.top_k {self.top_k} are left out")
        if not set(gold) <= set(found):
            record.notes.append("the row's own passages give way to the retrieved")
        return example.with_passages(found[: self.top_k])


def own_passages(record: Record, *names: str) -> tuple[Passage, ...]:
    """Those that the file marks as gold among retrieved ones, or else all."""
    found = list(passages_with_sources(record, *names))
    gold = tuple(passage for passage, source in found if source and is_selected(source))
    if 0 < len(gold) < len(found):
        record.notes.append(_NOT_GOLD)
    return gold or tuple(passage for passage, _ in found)


def retrieved_passages(record: Record) -> tuple[Passage, ...]:
    if _NOT_GOLD in record.notes and record.has(*RETRIEVED_COLUMNS):
        record.notes.remove(_NOT_GOLD)
    found = passages_with_sources(record, *RETRIEVED_COLUMNS)
    return tuple(passage for passage, source in found if not (source and stands_in_front(source)))
