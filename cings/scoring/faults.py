"""Whether an answer has failed, and whether retrieval or the model is at fault."""

import logging
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from cings.data.prediction_files import changed
from cings.data.predictions import Fault, Prediction
from cings.errors import CingsError
from cings.runtime.progress import with_progress
from cings.scoring.matching import contains, is_long, is_yes_or_no, rouge_l
from cings.scoring.questions import QUESTIONS
from cings.scoring.refusals import refuses
from cings.scoring.rules import Annotator, Rows, ScoringContext
from cings.scoring.words import is_english

if TYPE_CHECKING:
    from cings.models.reranker import Reranker

logger = logging.getLogger("cings")

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
LEAST_RELEVANCE = 2  # of a passage that has the answer, by that reranker
_POOR_ROUGE_L = 0.2


def symptom_of(row: Prediction) -> str:
    """What is wrong with the answer, or else nothing."""
    if row.is_rejected:
        return ""
    if refuses(row):
        return "refused" if row.answerable else ""
    if row.is_empty:
        return "empty"
    if not row.answerable:
        return "should have refused"
    is_right = not row.answers or QUESTIONS.is_right(row)
    if not is_right and contains(row.prediction, row.original_answers, row.rule):
        return "gave the original answer"
    if row.support and row.support.supported is False:
        return "unsupported"
    if is_right or not is_long(row.answers):
        return "" if is_right else "wrong"
    is_far = rouge_l(row.prediction, row.answers) < _POOR_ROUGE_L
    return "far from the gold answer" if is_far else ""


def certain_fault(row: Prediction) -> Fault:
    """For a failed answer, if its gold tells whether the passages had the answer."""
    marks = [one.get("gold") for one in row.provenance]
    if not row.answerable:
        return "retrieval"
    if not row.context:
        return ""
    if True in marks:
        return "model"
    if not row.answers or is_long(row.answers) or any(map(is_yes_or_no, row.answers)):
        return "retrieval" if marks and None not in marks else ""
    is_there = any(contains(passage, row.answers, "strict") for passage in row.context)
    return "model" if is_there else "retrieval"


class FaultAnnotator(Annotator):
    """Where no gold tells, the model is at fault if the reranker finds a passage relevant."""

    def annotate(self, rows: Rows, tools: ScoringContext) -> Rows:
        self._device = tools.device
        shown = with_progress(rows, "Finding faults", len(rows))
        return changed(rows, (replace(row, fault=self._fault(row)) for row in shown))

    def _fault(self, row: Prediction) -> Fault:
        if not symptom_of(row):
            return ""
        if certain := certain_fault(row):
            return certain
        if not row.context:
            return "retrieval"
        if not (row.question.strip() and is_english(" ".join(row.context)) and self._reranker):
            return ""
        best = self._reranker.scores(row.question, row.context).max()
        return "model" if best >= LEAST_RELEVANCE else "retrieval"

    @cached_property
    def _reranker(self) -> "Reranker | None":
        from cings.models.repository import Repository  # Rows with gold need no torch.
        from cings.models.reranker import Reranker
        from cings.runtime.devices import open_device

        try:
            return Reranker(Repository(RERANKER), open_device(self._device))
        except CingsError as error:  # The checker's hours of work must not be lost to this.
            logger.warning("Without gold answers, whose fault a failure is stays open. %s", error)
            return None
