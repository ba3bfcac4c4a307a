"""KILT's tasks, as the original files or the Hub's copy. Rows cite passages, and hold none."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from cings.data.examples import Dropped, Example, Passage
from cings.data.readers.knowledge_source import KnowledgeSource, Provenance
from cings.data.readers.native import NativeReader
from cings.data.readers.reader import Reader
from cings.data.records.location import records_at
from cings.data.records.record import Record
from cings.errors import CingsError

KiltGold = Literal["longest", "all"]
_TRIVIA_SUBSET = "unfiltered.nocontext"


@dataclass(frozen=True)
class KiltReader(Reader):
    """Without `knowledge`, the rows get no passages."""

    knowledge: KnowledgeSource | None = None
    kilt_gold: KiltGold = "longest"
    trivia_questions: str | None = None

    columns = ("id", "input", "output")

    @classmethod
    def recognises(cls, record: Record) -> bool:
        outputs = record.fields.get("output")
        if isinstance(outputs, list) and not NativeReader.has_question(record):
            return all(isinstance(output, dict) for output in outputs)
        return record.fields.keys() - {"meta", "ctxs"} in ({"id", "input"}, {"id"})  # a test split

    def read(self, record: Record) -> Iterator[Example | Dropped]:
        if self.need_answers:
            record.require("output")
        question = record.optional_text("input").strip() or self._trivia_questions.get(record.id)
        passages = self._gold(record, self.knowledge) if self.knowledge else []
        if not question:
            yield Dropped(record.origin, f"no question in {self.trivia_questions}")
        elif self.knowledge and not passages:
            yield Dropped(record.origin, "no gold passage in the knowledge source")
        else:
            answers = answers_of(record)
            yield Example.from_question(
                question, passages, answers, id=record.id, origin=record.origin
            )

    def _gold(self, record: Record, knowledge: KnowledgeSource) -> list[Passage]:
        found = filter(None, map(knowledge.passage, provenance_of(record)))
        passages = list(dict.fromkeys(found))
        if self.kilt_gold == "longest" and passages:
            record.notes += ["all gold passages but the longest are left out"] * (len(passages) > 1)
            return [max(passages, key=lambda passage: len(passage.text.split()))]
        return passages

    @cached_property
    def _trivia_questions(self) -> dict[str, str]:
        """KILT may not republish TriviaQA's questions, so its rows have only their ids."""
        location, questions = self.trivia_questions, {}
        advice = "Name TriviaQA's wikipedia-dev.json with --data.trivia_questions."
        if not location:
            raise CingsError(f"{self.path} has rows with no question in 'input'. {advice}")
        try:
            columns = ("question_id", "questionid", "question")
            for record in records_at(location, columns, _TRIVIA_SUBSET, self.splits):
                questions[record.text(*columns[:2]).strip()] = record.text("question")
        except CingsError as error:
            raise CingsError(f"{self.path} lacks its questions. {advice} {error}") from error
        return questions


def answers_of(record: Record) -> tuple[str, ...]:
    answers = (
        answer for output in record.optional_records("output") for answer in output.texts("answer")
    )
    return tuple(dict.fromkeys(answers))


def provenance_of(record: Record) -> Iterator[Provenance]:
    """Some cite a whole page. The Hub writes -1 for their paragraphs, and they are passed over."""
    for output in record.optional_records("output"):
        for cited in output.optional_records("provenance"):
            ends = (cited.optional_text(f"{end}_paragraph_id") for end in ("start", "end"))
            try:
                first, last = (int(end or -1) for end in ends)
            except ValueError as error:
                raise cited.error("a paragraph's id should be a whole number") from error
            if 0 <= first <= last < 2**31:
                yield Provenance(cited.text("wikipedia_id").strip(), first, last)
