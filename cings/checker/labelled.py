"""Answers with labels, as rows on which a checker is trained, and the loss on them."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from cings.batches.packing import PackedBatch, TrainingRow, TrainingStep
from cings.checker.claims import Answer
from cings.checker.windows import Windows
from cings.data.examples import Dropped
from cings.data.fields import passages_in
from cings.data.readers.native import CONTEXT, QUESTION, RESPONSE
from cings.data.records.files import records_at
from cings.data.records.record import Record
from cings.data.row_counts import RowCounts
from cings.losses.loss import Loss, Model
from cings.scoring.sentences import Offsets

# A token's label. Under the last, its answer has a flaw, and nobody has said where.
SUPPORTED, UNSUPPORTED, SUSPECT = range(3)

_ANSWER = ("prediction", *RESPONSE, "answer")
_TOKEN_WEIGHT, _SHARPNESS = 2, 2


@dataclass(frozen=True)
class LabelledAnswer:
    """`spans` are the unsupported places. They are None if the answer only has a label."""

    question: str
    passages: tuple[str, ...]
    answer: str
    supported: bool
    spans: Sequence[Offsets] | None
    origin: str = ""

    @classmethod
    def from_record(cls, record: Record) -> "LabelledAnswer":
        record.require(*CONTEXT)
        record.text(*_ANSWER)
        answer = str(record.peek(*_ANSWER)[1] or "")  # as it stands, since the spans count in it
        spans = [_span(one, len(answer)) for one in record.optional_records("spans")]
        supported = record.optional_flag("supported")
        if supported is None and record.fields.get("spans") in (None, ""):
            raise record.missing("spans", "supported")
        if supported and spans:
            raise record.error("the answer is 'supported', and yet has unsupported 'spans'")
        supported = not spans if supported is None else supported
        passages = tuple(map(str, passages_in(record, *CONTEXT)))
        known = spans if spans or supported else None
        return cls(
            record.optional_text(*QUESTION), passages, answer, supported, known, record.origin
        )

    @property
    def topic(self) -> bytes:
        return hashlib.sha256(repr(self.passages).encode()).digest()

    def training_row(self, windows: Windows) -> TrainingRow | Dropped:
        """The labels are on the tokens by which the checker judges, in the input that it gets."""
        answer = Answer.of(self.answer, self.passages, self.question)
        if not (self.passages and answer.claims.sentences):
            return Dropped(self.origin, "no passage, or an answer that claims nothing")
        window, *others = islice(windows(answer.claims), 2)
        if others:  # Nothing says in which of them the evidence is.
            return Dropped(self.origin, f"too long for one window of {windows.size:,} tokens")
        labels, is_judged = np.zeros(len(window.ids), np.uint8), np.zeros(len(window.ids), bool)
        for token in (one for own in window.claims.values() for one in own):
            start, end = answer.place(token.start, token.end)
            is_within = any(first < end and start < last for first, last in self.spans or ())
            labels[token.position] = SUSPECT if self.spans is None else int(is_within)
            is_judged[token.position] = True
        if not is_judged.any() or (self.spans and not labels.any()):
            return Dropped(self.origin, "its spans are in no claim")
        return TrainingRow(self.origin, np.array(window.ids, np.int32), labels, is_judged)


def _span(record: Record, length: int) -> Offsets:
    start, end = record.text("start"), record.text("end")
    if not (start.isdecimal() and end.isdecimal() and int(start) < int(end) <= length):
        raise record.error(f"{start} to {end} is no place in an answer of {length} characters")
    return int(start), int(end)


def read_labelled(path: str, columns: Mapping[str, str], encoding: str) -> Iterator[LabelledAnswer]:
    names = (*QUESTION, *CONTEXT, *_ANSWER, "supported", "spans", *columns.values())
    for record in records_at(path, names, None, ("train",), encoding=encoding):
        yield LabelledAnswer.from_record(record.renamed(columns))


def training_rows(
    answers: Iterable[LabelledAnswer], windows: Windows, source: str
) -> list[tuple[bytes, TrainingRow]]:
    """Each row with its topic. Those that are dropped are reported."""
    counts, rows = RowCounts(source), []
    for answer in answers:
        if isinstance(row := answer.training_row(windows), Dropped):
            counts.drop(row)
        else:
            rows.append((answer.topic, row))
    counts.kept = counts.with_context = len(rows)
    counts.require_rows()
    counts.report()
    return rows


class CheckerLoss(Loss):
    """For each answer: the cross-entropy of its label against a soft maximum of its tokens' logits
    and, where their labels are known, the mean of the tokens' own.
    """

    def __call__(self, model: Model, batch: PackedBatch) -> Tensor:
        return self.of(model(batch), batch)

    def divisor(self, step: TrainingStep) -> float:
        return len(step.names)

    def of(self, logits: Tensor, batch: PackedBatch) -> Tensor:
        terms = [logits.sum() * 0]  # A filler has no tokens to judge, and still needs a gradient.
        for own, labels in by_answer(logits, batch):
            worst = (_SHARPNESS * own).logsumexp(0) / _SHARPNESS
            of_answer = binary_cross_entropy_with_logits(worst, labels.any().float())
            of_tokens = binary_cross_entropy_with_logits(own, (labels == UNSUPPORTED).float())
            terms.append(of_answer + _TOKEN_WEIGHT * of_tokens * (labels[0] != SUSPECT))
        return torch.stack(terms)


def by_answer(logits: Tensor, batch: PackedBatch) -> Iterator[tuple[Tensor, Tensor]]:
    """The logits and the labels of each row's judged tokens."""
    counts = [count for row in batch.rows if (count := int(row.loss_mask.sum()))]
    return zip(logits.split(counts), batch.target_roles.split(counts), strict=True)
