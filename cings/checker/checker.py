"""Has a back end read answers' claims, and puts its verdicts into the user's own text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from threading import Lock
from typing import Any

from cings.checker.citations import Cited, cited_passages, recall_and_precision, subsets_to_check
from cings.checker.claims import THRESHOLD, Answer, Backend, Claims, Verdict, loop_in
from cings.checker.journal import Journal
from cings.checker.judged import JudgedBackend
from cings.data.prediction_files import changed, rows_of
from cings.data.predictions import Prediction, Sentence, Support, UnsupportedSpan
from cings.errors import CingsError
from cings.judge.client import Judge
from cings.runtime.progress import with_progress
from cings.scoring.options import DEFAULT_CHECKER
from cings.scoring.rules import Annotator, Rows, ScoringContext
from cings.scoring.sentences import MARKER

_ROWS_AT_ONCE = 64
_MOST_CHARACTERS = 100_000  # in an answer

_Found = dict[Claims, list[Verdict] | str]


class Checker:
    """Checks answers against their passages. It loads once, and threads may share it.

    Args:
        model: A checker that `fit` has exported, or a token classifier in LettuceDetect's format.
        device: By default a GPU, if there is one.
        refusals: Phrases that make a sentence a refusal, beside the usual English ones.
        allow_pickle: Load .bin weights.
    """

    def __init__(
        self,
        model: str = DEFAULT_CHECKER,
        *,
        device: str | None = None,
        refusals: Sequence[str] = (),
        allow_pickle: bool = False,
    ) -> None:
        from cings.checker.classifier import TokenClassifier  # The judge needs no torch.
        from cings.checker.network import CheckerSource
        from cings.runtime.devices import open_device

        backend = TokenClassifier(CheckerSource(str(model), allow_pickle))
        backend.network(open_device(device))
        self._annotator = SupportAnnotator(str(model), backend)
        self._device, self._refusals, self._lock = device, list(refusals), Lock()

    def check(self, answer: str, passages: Any, question: str = "") -> Support:
        """`passages` is one passage or several: strings, or objects with a text and a title."""
        return self.check_many([answer], [passages], [question])[0]

    def check_many(
        self,
        answers: Sequence[str],
        passages: Sequence[Any],
        questions: Sequence[str] | None = None,
    ) -> list[Support]:
        """The same for several answers, each with its own passages. On a GPU they share batches."""
        rows = rows_of(answers, passages, questions)
        with self._lock:
            return self._annotator.supports(rows, self._refusals, self._device)


@dataclass(frozen=True)
class SupportAnnotator(Annotator):
    name: str
    backend: Backend

    @classmethod
    def named(cls, name: str, judge: Judge | None, allow_pickle: bool) -> "SupportAnnotator":
        if name == "judge":
            if not judge:
                raise CingsError("--scoring.checker judge needs one. Name it with --judge.model.")
            return cls(f"judge {judge.options.model}", JudgedBackend(judge))
        from cings.checker.classifier import TokenClassifier  # The judge needs no torch.
        from cings.checker.network import CheckerSource

        return cls(name, TokenClassifier(CheckerSource(name, allow_pickle)))

    def annotate(self, rows: Rows, tools: ScoringContext) -> Rows:
        """Citations are scored if any answer has one, and one that has none then scores 0."""
        refusals = tools.options.refusals
        marked = (row for row in rows if row.context and MARKER.search(row.prediction))
        are_cited = any(any(_answer(row, refusals).citations) for row in marked)

        check = partial(self.supports, refusals=refusals, device=tools.device, are_cited=are_cited)
        if tools.journal and (weights := self.backend.fingerprint):
            journal = Journal(tools.journal, self.name, weights, refusals, are_cited)
            check = partial(journal.supports, check=check)

        def checked() -> Iterator[Prediction]:
            starts = range(0, len(rows), _ROWS_AT_ONCE)
            for start in with_progress(starts, "Checking support", unit="batches"):
                part = list(rows[start : start + _ROWS_AT_ONCE])
                for row, support in zip(part, check(part), strict=True):
                    yield replace(row, support=support)

        return changed(rows, checked())

    def supports(
        self, rows: Rows, refusals: Sequence[str], device: str | None, are_cited: bool = False
    ) -> list[Support]:
        answers = [_answer(row, refusals) for row in rows]
        asked = (claims for one in answers for claims in (one.claims, *_citation_checks(one)))
        wanted = [one for one in dict.fromkeys(asked) if one.sentences and one.passages]
        found = dict(zip(wanted, self.backend.verdicts(wanted, device), strict=True))
        return [
            self._support(row, answer, found, are_cited or any(answer.citations))
            for row, answer in zip(rows, answers, strict=True)
        ]

    def _support(self, row: Prediction, answer: Answer, found: _Found, is_cited: bool) -> Support:
        """An answer has the support of its weakest word."""
        claims = answer.claims
        unfounded = [Verdict(0.0, None, ((*one, 0.0),)) for one in claims.sentences]
        verdicts = _obstacle(row, answer) or found.get(claims, unfounded)
        if loop := loop_in(claims.text, claims.passages):
            verdicts = [Verdict(0.0, None, ((*loop, 0.0),))]
            answer = replace(answer, sentences=[loop], claims=claims._replace(sentences=(loop,)))
        if isinstance(verdicts, str):
            return self._unchecked(answer, verdicts)
        support = min((one.support for one in verdicts), default=1.0)
        if row.unfinished and support >= THRESHOLD:
            return self._unchecked(answer, "the answer was cut off at the token limit")

        by_place = dict(zip(answer.claims.sentences, verdicts, strict=True))
        sentences = tuple(_sentence(answer.place(*at), by_place.get(at)) for at in answer.sentences)
        spans = tuple(
            UnsupportedSpan(*answer.place(start, end), own)
            for verdict in verdicts
            for start, end, own in verdict.spans
        )
        checked = Support(self.name, support, support >= THRESHOLD, sentences, spans)
        if not (is_cited and verdicts):
            return checked
        recall, precision = (0.0, 0.0) if loop else _citation_scores(answer, found)
        return replace(checked, citation_recall=recall, citation_precision=precision)

    def _unchecked(self, answer: Answer, reason: str) -> Support:
        blank = tuple(Sentence(*answer.place(*one), None, None) for one in answer.sentences)
        return Support(self.name, None, None, blank, unchecked=reason)


def _answer(row: Prediction, refusals: Sequence[str]) -> Answer:
    said = "" if len(row.prediction) > _MOST_CHARACTERS else row.prediction
    return Answer.of(said, row.context, row.question, refusals)


def _obstacle(row: Prediction, answer: Answer) -> str:
    if row.is_rejected:
        return "the server rejected the request, or withheld its reply"
    if len(row.prediction) > _MOST_CHARACTERS:
        return f"the answer has more than {_MOST_CHARACTERS:,} characters"
    return "" if answer.sentences else "the answer is empty, or only cites"


def _sentence(place: tuple[int, int], verdict: Verdict | None) -> Sentence:
    if not verdict:
        return Sentence(*place, 1.0, None, claim=False)
    passage = verdict.passage if verdict.support >= THRESHOLD else None
    return Sentence(*place, verdict.support, passage)


def _cited(answer: Answer) -> list[Cited]:
    return [cited_passages(numbers, len(answer.claims.passages)) for numbers in answer.citations]


def _citing(answer: Answer, claim: int, cited: Cited) -> Claims:
    claims = answer.claims
    text = claims.text[slice(*claims.sentences[claim])]
    passages = tuple(claims.passages[number] for number in cited)
    return Claims(claims.question, passages, text, ((0, len(text)),))


def _citation_checks(answer: Answer) -> list[Claims]:
    return [
        _citing(answer, claim, subset)
        for claim, cited in enumerate(_cited(answer))
        for subset in subsets_to_check(cited)
    ]


def _citation_scores(answer: Answer, found: _Found) -> tuple[float, float] | tuple[None, None]:
    if any(isinstance(found[claims], str) for claims in _citation_checks(answer)):
        return None, None

    def is_supported(claim: int, cited: Cited) -> bool:
        verdicts = found[_citing(answer, claim, cited)]
        return not isinstance(verdicts, str) and verdicts[0].support >= THRESHOLD

    return recall_and_precision(_cited(answer), is_supported)
