"""Splits answers into claims, has a back end read them, and keeps the outcome in the rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from cings.data.predictions import Prediction, Sentence, Support
from cings.errors import CingsError
from cings.judge.client import Judge
from cings.runtime.storage import default_cache_folder
from cings.scoring.refusals import is_refusal
from cings.scoring.rules import Annotator, Rows, ScoringContext
from cings.scoring.sentences import Offsets, citations_in, sentence_spans, without_citations
from cings.scoring.support.backend import Backend, Claims, JudgedBackend, Verdict
from cings.scoring.support.words import content_words, is_small_talk

_MOST_CITATIONS = 3

Cited = tuple[int, ...]
# Whether these passages together support that sentence of the answer.
IsSupported = Callable[[str, Cited], bool]

THRESHOLD = 0.5
_WORDS_PER_CLAIM = 80
_ROWS_AT_ONCE = 256

_Found = dict[Claims, list[Verdict] | str]


def cited_by(sentence: str, passages: int) -> Cited:
    """The passages that a sentence cites, or none if it cites any that is not there."""
    numbers = citations_in(sentence)
    is_valid = all(1 <= number <= passages for number in numbers)
    return tuple(number - 1 for number in numbers[:_MOST_CITATIONS]) if is_valid else ()


def subsets_to_check(cited: Cited) -> Iterator[Cited]:
    """The sets of cited passages to check: all together, each alone, and all but each."""
    alone = ((one,) for one in cited)
    yield from filter(None, (cited, *alone, *(_without(cited, one) for one in cited)))


def recall_and_precision(
    sentences: Sequence[str], passages: int, is_supported: IsSupported
) -> tuple[float, float]:
    """A citation earns nothing if it fails alone while the others are enough."""
    supported, credits = [], []
    for sentence in sentences:
        cited = cited_by(sentence, passages)
        supported.append(bool(cited) and is_supported(sentence, cited))
        credits += [
            supported[-1]
            and (is_supported(sentence, (one,)) or not is_supported(sentence, _without(cited, one)))
            for one in cited
        ]
    return fmean(supported), fmean(credits) if credits else 0.0


def _without(cited: Cited, one: int) -> Cited:
    return tuple(other for other in cited if other != one)


@dataclass(frozen=True)
class Answer:
    """`claimed` holds the places of the sentences that say something about the world."""

    row: Prediction
    spans: list[Offsets]
    claimed: dict[Offsets, str]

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
class Checker(Annotator):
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

    def annotate(self, rows: Rows, tools: ScoringContext) -> list[Prediction]:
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


def _sentence(span: Offsets, verdict: Verdict | None) -> Sentence:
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
