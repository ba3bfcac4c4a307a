"""A model's answer to one row, with what the support checker has found in it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, TypeVar

from cings.data.examples import Disambiguation, Example, Passage
from cings.data.fields import answers_in, disambiguations_in, passages_in
from cings.data.keys import without_keys
from cings.data.readers.native import CONTEXT
from cings.data.reasoning import split_reasoning
from cings.data.records.record import Record
from cings.errors import CingsError

MatchRule = Literal["squad", "strict"]
Fault = Literal["retrieval", "model", ""]
WITHHELD = "A filter withheld the reply."  # why a row is rejected

# These are written only where they hold something, or differ from their default.
_RARE = (
    "disambiguations",
    "decoding",
    "task",
    "gold",
    "findings",
    "own_metrics",
    "provenance",
    "metadata",
    "fault",
)
_LATER = {"answerable": True, "reasoning": "", "rule": "squad", "refusal": None, "support": None}
_Row = TypeVar("_Row", Record, Example)


@dataclass(frozen=True)
class Sentence:
    """`passage` counts from 0. A sentence that makes no `claim` has full support without one."""

    start: int
    end: int
    support: float | None
    passage: int | None
    claim: bool = True


@dataclass(frozen=True)
class UnsupportedSpan:
    start: int
    end: int
    support: float


@dataclass(frozen=True)
class Support:
    """An answer that is not `supported` has `spans`. If it is `unchecked`, that says why, and it
    has no `support`.
    """

    checker: str
    support: float | None
    supported: bool | None
    sentences: tuple[Sentence, ...]
    spans: tuple[UnsupportedSpan, ...] = ()
    unchecked: str = ""
    citation_recall: float | None = None
    citation_precision: float | None = None

    @property
    def has_claims(self) -> bool:
        return self.support is not None and any(one.claim for one in self.sentences)

    def as_json(self) -> dict[str, Any]:
        row = asdict(self)
        rare = ("unchecked", "citation_recall", "citation_precision")
        return {name: row[name] for name in row if name not in rare or row[name] not in ("", None)}

    @classmethod
    def from_record(cls, record: Record) -> Support | None:
        """Reads a saved row. Columns with our names but another program's content are ignored."""
        if not {"checker", "support", "supported", "sentences"} <= record.fields.keys():
            return None
        stored = {one.name: record.take(one.name)[1] for one in fields(cls) if record.has(one.name)}
        try:
            sentences = tuple(Sentence(**one) for one in stored.pop("sentences") or ())
            spans = tuple(UnsupportedSpan(**one) for one in stored.pop("spans", None) or ())
            if stored["supported"] is False and not spans:
                spans = _doubted(sentences)
            found = cls(**stored, sentences=sentences, spans=spans)
            shares = (found.support, found.citation_recall, found.citation_precision)
            if all(0 <= (share or 0) <= 1 for share in shares):
                return found
        except TypeError:
            pass
        raise record.error("what the support checker found is damaged")


def _doubted(sentences: Sequence[Sentence]) -> tuple[UnsupportedSpan, ...]:
    """The first format's verdicts have no spans. Their sentences with no passage stand in, or else
    the weakest.
    """
    claims = [one for one in sentences if one.claim]
    weakest = sorted(claims, key=lambda one: one.support or 0)[:1]
    doubted = [one for one in claims if one.passage is None] or weakest
    return tuple(UnsupportedSpan(one.start, one.end, one.support or 0) for one in doubted)


@dataclass(frozen=True)
class Prediction:
    """One row of `predictions.jsonl`. An `unfinished` answer ran into the token limit.

    `decoding` says how a decoder other than the greedy one came to its answer. `task` and `gold`
    are the example's, and `findings` is what a judge or a tagger made of the answer. `own_metrics`
    are the values of the user's. `provenance` holds each passage's `id` and `gold`, if known.
    A model's `reasoning` is kept apart from its `prediction`, and `rule` is how that is matched.
    `refusal` and `support` are None unless the answer was examined for them. `fault` says whose
    a failed answer is, if that was asked.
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
    answerable: bool = True
    reasoning: str = ""
    rule: MatchRule = "squad"
    refusal: bool | None = None
    support: Support | None = None
    metadata: dict[str, Any] = field(default_factory=dict)  # the user's own fields
    fault: Fault = ""

    def __post_init__(self) -> None:
        if not self.reasoning:
            reasoning, answer = split_reasoning(self.prediction)
            object.__setattr__(self, "reasoning", reasoning)
            object.__setattr__(self, "prediction", answer)

    def as_json(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in asdict(replace(self, support=None)).items()
            if (value or name not in _RARE) and (name, value) not in _LATER.items()
        } | (self.support.as_json() if self.support else {})

    @property
    def is_rejected(self) -> bool:
        """A server rejected the request or withheld its reply, so there is no answer to score."""
        return "rejected" in self.decoding

    @property
    def has_gold(self) -> bool:
        return bool(self.answers) or not self.answerable

    @property
    def is_empty(self) -> bool:
        """No letter or digit, as when a model only finishes the prompt's last line with `:`."""
        said = self.prediction.strip()
        return not any(map(str.isalnum, said)) and said not in self.answers and not self.is_rejected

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
            answerable=example.answerable,
        )

    @classmethod
    def from_record(cls, record: Record) -> Prediction:
        gold, passages = record.mapping("gold"), passages_in(record, *CONTEXT)
        stored = (one for one in record.items("provenance")[1] if isinstance(one, dict))
        return cls(
            id=record.id,
            prediction=_answer_of(record),
            answers=answers_in(record, "answers", "answer"),
            original_answers=answers_in(record, "original_answers"),
            question=record.optional_text("question"),
            context=tuple(map(str, passages)),
            context_cut=record.flag("context_cut"),
            unfinished=record.flag("unfinished"),
            image=record.optional_text("image"),
            disambiguations=disambiguations_in(record),
            decoding=record.mapping("decoding"),
            task=record.optional_text("task") if gold else "",
            gold=gold,
            findings=record.mapping("findings"),
            own_metrics=_own_metrics(record),
            provenance=tuple(stored) or _provenance(passages),
            answerable=record.optional_flag("answerable") is not False,
            reasoning=record.optional_text("reasoning"),
            rule=_rule(record),
            refusal=_refusal(record),
            support=Support.from_record(record),
            metadata=without_keys(record.mapping("metadata")),
            fault=_fault(record),
        )


def own_fields(record: Record) -> dict[str, Any]:
    """The fields that nothing has read. A log may hold a request's headers, and no key is saved."""
    return dict(without_keys(record.mapping("metadata") | record.take_the_rest()))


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


def _rule(record: Record) -> MatchRule:
    """A row that cings wrote keeps its rule, and names only the strict one."""
    is_strict = record.fields.get("rule") == "strict" and record.take("rule")
    return "squad" if record.has("context_cut") and not is_strict else "strict"


def _fault(record: Record) -> Fault:
    """In a row that cings did not write, a field of that name is the user's own."""
    is_ours = record.has("context_cut") and record.fields.get("fault") in ("retrieval", "model")
    return record.take("fault")[1] if is_ours else ""


def _refusal(record: Record) -> bool | None:
    """The row's `refusal`, unless it is a text, as in OpenAI's logs."""
    return record.flag("refusal") if isinstance(record.fields.get("refusal"), bool) else None


def with_unique_ids(rows: Iterable[_Row]) -> Iterator[_Row]:
    """Answers are resumed, joined and compared by id, so an id must name one row."""
    origins: dict[str, str] = {}
    for row in rows:
        if row.id in origins:
            raise CingsError(f"{row.origin}: the id {row.id!r} is taken by {origins[row.id]}.")
        origins[row.id] = row.origin
        yield row
