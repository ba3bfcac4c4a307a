"""Splits answers into claims, has a back end read them, and keeps the outcome in the rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cings.data.predictions import Prediction
from cings.data.support import Sentence, Support
from cings.errors import CingsError
from cings.judge.client import Judge
from cings.runtime.locations import default_cache_folder
from cings.scoring.examiner import Examiner, Rows, Tools
from cings.scoring.refusals import is_refusal
from cings.scoring.sentences import Span, citations_in, sentence_spans, without_citations
from cings.scoring.support.backend import Backend, Claims, Verdict
from cings.scoring.support.citations import Cited, cited_by, recall_and_precision, subsets_to_check
from cings.scoring.support.judged import JudgedBackend
from cings.scoring.support.words import content_words, is_small_talk

THRESHOLD = 0.5
_WORDS_PER_CLAIM = 80
_ROWS_AT_ONCE = 256

_Found = dict[Claims, list[Verdict] | str]


@dataclass(frozen=True)
class Answer:
    """`claimed` holds the places of the sentences that say something about the world."""

    row: Prediction
    spans: list[Span]
    claimed: dict[Span, str]

    @classmethod
    def of(cls, row: Prediction, phrases: Sequence[str] = ()) -> "Answer":
        spans = sentence_spans(row.prediction, _WORDS_PER_CLAIM)
        texts = {span: row.prediction[slice(*span)] for span in spans}
        said = {span: text for span, text in texts.items() if not is_refusal(text, phrases)}
        claimed = {
            span: text
            for span, text in said.items()
            if content_words(without_citations(text)) and not is_small_talk(text)
        }
        return cls(row, spans, claimed or ({} if row.refusal else said))

    @property
    def claims(self) -> Claims:
        sentences = tuple(map(without_citations, self.claimed.values()))
        return Claims(self.row.question, self.row.context, sentences)

    def citing(self, sentence: str, cited: Cited) -> Claims:
        passages = tuple(self.row.context[number] for number in cited)
        return Claims(self.row.question, passages, (without_citations(sentence),))

    @property
    def citation_checks(self) -> list[Claims]:
        return [
            self.citing(sentence, subset)
            for sentence in self.claimed.values()
            for subset in subsets_to_check(cited_by(sentence, len(self.row.context)))
        ]


@dataclass(frozen=True)
class Checker(Examiner):
    name: str
    backend: Backend

    @classmethod
    def named(cls, name: str, judge: Judge | None, allow_pickle: bool) -> "Checker":
        if name == "judge":
            if not judge:
                raise CingsError("--scoring.checker judge needs one. Name it with --judge.model.")
            return cls(f"judge {judge.options.model}", JudgedBackend(judge))
        from cings.models.repository import Repository  # The judge needs no torch.
        from cings.scoring.support.entailment import EntailmentModel
        from cings.scoring.support.local import LocalBackend

        model = EntailmentModel(Repository(name, allow_pickle=allow_pickle), default_cache_folder())
        return cls(name, LocalBackend(model))

    def examined(self, rows: Rows, tools: Tools) -> list[Prediction]:
        """Citations are scored if any answer has one, and one that has none then scores 0."""
        are_cited = any(citations_in(row.prediction) for row in rows if row.context)
        examined = []
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = rows[start : start + _ROWS_AT_ONCE]
            answers = [Answer.of(row, tools.options.refusals) for row in part]
            asked = (claims for one in answers for claims in (one.claims, *one.citation_checks))
            wanted = [one for one in dict.fromkeys(asked) if one.sentences and one.passages]
            found = dict(zip(wanted, self.backend.verdicts(wanted, tools.device), strict=True))
            examined += [
                replace(one.row, support=self._support(one, found, are_cited)) for one in answers
            ]
        return examined

    def _support(self, answer: Answer, found: _Found, are_cited: bool) -> Support:
        """An answer's support is the chance that all its claims are supported."""
        without_passages = [Verdict(0.0, None)] * len(answer.claimed)
        verdicts = found.get(answer.claims, without_passages)
        if answer.row.is_rejected:
            verdicts = "the server rejected the request"
        if isinstance(verdicts, str):
            blank = tuple(Sentence(*span, None, None) for span in answer.spans)
            return Support(self.name, None, None, blank, unchecked=verdicts)
        by_span = dict(zip(answer.claimed, verdicts, strict=True))
        sentences = tuple(_sentence(span, by_span.get(span)) for span in answer.spans)
        support = round(math.prod(verdict.support for verdict in verdicts), 4)
        cited = _citation_scores(answer, found) if are_cited and verdicts else (None, None)
        return Support(self.name, float(support), support >= THRESHOLD, sentences, "", *cited)


def _sentence(span: Span, verdict: Verdict | None) -> Sentence:
    if not verdict:
        return Sentence(*span, 1.0, None, claim=False)
    support = round(verdict.support, 4)
    return Sentence(*span, support, verdict.passage if support >= THRESHOLD else None)


def _citation_scores(answer: Answer, found: _Found) -> tuple[float, float] | tuple[None, None]:
    if any(isinstance(found[claims], str) for claims in answer.citation_checks):
        return None, None

    def is_supported(sentence: str, cited: Cited) -> bool:
        verdicts = found[answer.citing(sentence, cited)]
        return not isinstance(verdicts, str) and verdicts[0].support >= THRESHOLD

    sentences = list(answer.claimed.values())
    return recall_and_precision(sentences, len(answer.row.context), is_supported)
