"""A model's answer to one row, and the file that holds such answers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from cings.data.examples import Disambiguation, Example, Passage
from cings.data.records.files import read_file
from cings.data.records.record import Record
from cings.errors import CingsError, abridged

_COLUMNS = ("id", "prediction", "answers", "answer", "original_answers", "question", "context")
_RARE = ("disambiguations", "decoding", "task", "gold", "findings", "own_metrics", "provenance")
_Row = TypeVar("_Row", Record, Example)


@dataclass(frozen=True)
class Prediction:
    """One row of `predictions.jsonl`. An `unfinished` answer ran into the token limit.

    `decoding` says how a decoder other than the greedy one came to its answer. `task` and `gold`
    are the example's, and `findings` is what a judge or a tagger made of the answer. `own_metrics`
    are the values of the user's. `provenance` holds each passage's `id` and `gold`, if known.
    """

    id: str
    prediction: str
    answers: tuple[str, ...] = ()
    original_answers: tuple[str, ...] = ()
    question: str = ""
    context: tuple[str, ...] = ()
    context_cut: bool = False
    unfinished: bool = False
    image: str = ""
    disambiguations: tuple[Disambiguation, ...] = ()
    decoding: dict[str, Any] = field(default_factory=dict)
    task: str = ""
    gold: dict[str, Any] = field(default_factory=dict)
    findings: dict[str, Any] = field(default_factory=dict)
    own_metrics: dict[str, float] = field(default_factory=dict)
    provenance: tuple[dict[str, Any], ...] = ()

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value or name not in _RARE}

    @property
    def is_empty(self) -> bool:
        """No letter or digit, as when a model only finishes the prompt's last line with `:`."""
        said = self.prediction.strip()
        return not any(map(str.isalnum, said)) and said not in self.answers

    def with_context(self, passages: Sequence[Passage]) -> Prediction:
        return replace(self, context=tuple(map(str, passages)), provenance=_provenance(passages))

    @classmethod
    def of(
        cls, example: Example, text: str, context_cut: bool, unfinished: bool, **decoding: Any
    ) -> Prediction:
        turn = example.turns[-1]
        return cls(
            id=example.id,
            prediction=text,
            answers=example.answers,
            original_answers=example.original_answers,
            question=turn.question,
            context=tuple(map(str, turn.passages)),
            context_cut=context_cut,
            unfinished=unfinished,
            image=example.image,
            disambiguations=example.disambiguations,
            decoding=decoding,
            task=example.task,
            gold=example.gold,
            provenance=_provenance(turn.passages),
        )

    @classmethod
    def from_record(cls, record: Record) -> Prediction:
        gold, passages = record.mapping("gold"), record.passages("context")
        stored = (one for one in record.items("provenance")[1] if isinstance(one, dict))
        return cls(
            id=record.id,
            prediction=_answer_of(record),
            answers=record.texts("answers", "answer"),
            original_answers=record.texts("original_answers"),
            question=record.optional_text("question"),
            context=tuple(map(str, passages)),
            context_cut=record.flag("context_cut"),
            unfinished=record.flag("unfinished"),
            image=record.optional_text("image"),
            disambiguations=record.disambiguations(),
            decoding=record.mapping("decoding"),
            task=record.optional_text("task") if gold else "",
            gold=gold,
            findings=record.mapping("findings"),
            own_metrics=_own_metrics(record),
            provenance=tuple(stored) or _provenance(passages),
        )


def _provenance(passages: Sequence[Passage]) -> tuple[dict[str, Any], ...]:
    known = tuple(passage.provenance for passage in passages)
    return known if any(known) else ()


def _own_metrics(record: Record) -> dict[str, float]:
    shares = record.mapping("own_metrics")
    if not all(isinstance(share, int | float) and 0 <= share <= 1 for share in shares.values()):
        raise record.error("'own_metrics' should hold numbers from 0 to 1")
    return shares


def _answer_of(record: Record) -> str:
    """Ours is in `prediction`. KILT's is the one answer in `output`."""
    if record.has("prediction") or not isinstance(record.fields.get("output"), list):
        return record.text("prediction")
    outputs = record.records("output")
    if len(outputs) != 1:
        raise record.error(f"'output' should hold one answer, but holds {len(outputs)}")
    return outputs[0].text("answer")


def read_predictions(path: Path, need_answers: bool = True) -> list[Prediction]:
    predictions = []
    for record in with_unique_ids(read_file(path, _COLUMNS)):
        prediction = Prediction.from_record(record)
        if need_answers and not prediction.answers:
            record.require("answers", "answer")
            raise record.error("'answers' is empty, so the row cannot be scored")
        predictions.append(prediction)
    if not predictions:
        raise CingsError(f"{path} has no rows.")
    return predictions


def with_unique_ids(rows: Iterable[_Row]) -> Iterator[_Row]:
    """Answers are resumed, joined and compared by id, so an id must name one row."""
    origins: dict[str, str] = {}
    for row in rows:
        if row.id in origins:
            raise CingsError(f"{row.origin}: the id {row.id!r} is taken by {origins[row.id]}.")
        origins[row.id] = row.origin
        yield row


def with_gold_answers(
    rows: Sequence[Prediction], references: Sequence[Example], path: Path
) -> list[Prediction]:
    """Join by id. A gap on either side would change the score, so it is an error."""
    gold = {example.id: example for example in with_unique_ids(references)}
    if unknown := [row.id for row in rows if row.id not in gold]:
        raise CingsError(f"{path}: the references have no answer for the ids {abridged(unknown)}.")
    if unanswered := sorted(gold.keys() - {row.id for row in rows}):
        raise CingsError(f"{path} has no prediction for the ids {abridged(unanswered)}.")
    taken = ("answers", "original_answers", "disambiguations")
    return [replace(row, **{name: getattr(gold[row.id], name) for name in taken}) for row in rows]
