"""Questions and answers that a model writes about a corpus's passages."""

import hashlib
import heapq
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cings.data.examples import Example, Turn
from cings.data.predictions import Prediction
from cings.errors import CingsError, require_at_least
from cings.judge.client import Judge
from cings.retrieval.corpus import Corpus
from cings.retrieval.index import Document
from cings.scoring.answers import is_yes_or_no
from cings.scoring.scorer import Scorer
from cings.scoring.strict import plain_words
from cings.synthesis.outcome import Outcome
from cings.synthesis.question_checks import flaw_in
from cings.synthesis.question_kinds import FOLLOW_UP, KINDS, Written, kind_at, request

logger = logging.getLogger("cings")

_LEAST_WORDS = 12
_MOST_SIGNS = 0.1  # of a passage's characters


@dataclass(frozen=True)
class QuestionWriting:
    """`limit` is how many passages are drawn. A larger one holds every smaller one."""

    writer: Judge
    scorer: Scorer
    limit: int | None = None
    per_passage: int = len(KINDS)
    seed: int = 0

    def __post_init__(self) -> None:
        require_at_least(1, "--per_passage", self.per_passage)

    def about(self, corpus: Corpus, device: str | None) -> Outcome:
        is_dry = self.writer.options.dry_run
        if not is_dry:
            self.scorer.checked([], device)  # A checker that cannot be had must show now.
        documents = self._drawn(corpus)
        rows: list[Example] = []
        kinds, flaws, seen = [], [], set[frozenset[str]]()
        for document, written in zip(documents, self._written(documents), strict=True):
            for number, pair in enumerate(written):
                kinds.append(kind := kind_at(number))
                before = written[number - number % len(KINDS)] if kind == FOLLOW_UP else None
                pairs = [*filter(None, [before]), pair or ("", "")]
                rows.append(_row(document, number + 1, pairs, corpus.source_of(document)))
                flaws.append(flaw_in(rows[-1], seen) if pair else "the model wrote no usable reply")
        if len({row.split_group for row in rows}) == 1:
            logger.warning("All passages are of one document, so splits will go by passage.")
            rows = [replace(row, split_group="") for row in rows]
        sound = [row for row, flaw in zip(rows, flaws, strict=True) if not (flaw or is_dry)]
        verdicts, outcome = iter(self._verdicts(sound, device)), Outcome()
        for number, (row, kind) in enumerate(zip(rows, kinds, strict=True)):
            flaws[number] = flaws[number] or next(verdicts, "")
            if kind == FOLLOW_UP and flaws[number - KINDS.index(FOLLOW_UP)]:
                flaws[number] = "the question before it was not kept"
            outcome.add(kind, row, flaws[number] or row)
        return outcome

    def _drawn(self, corpus: Corpus) -> list[Document]:
        counts: Counter[bool] = Counter()

        def prose() -> Iterator[Document]:
            for document in corpus:
                counts[is_prose := _is_prose(document.text)] += 1
                yield from [document] * is_prose

        def lot(document: Document) -> bytes:
            return hashlib.sha256(f"{self.seed} {document.id}".encode()).digest()

        drawn = heapq.nsmallest(self.limit, prose(), lot) if self.limit else list(prose())
        logger.info(
            "%d passages are asked about. %d are left out as too short, or mostly code or figures.",
            len(drawn),
            counts[False],
        )
        if not drawn:
            raise CingsError(f"{corpus.location} has no passage of prose to ask about.")
        return drawn

    def _written(self, documents: Sequence[Document]) -> list[list[Written | None]]:
        """A passage whose first reply is unusable is given up."""
        written: list[list[Written | None]] = [[] for _ in documents]
        for remaining in reversed(range(self.per_passage)):
            asked = {
                number: request(documents[number].passage, own)
                for number, own in enumerate(written)
                if all(own[:1])
            }
            for number, pair in self.writer.ask_each(asked).items():
                written[number].append(pair)
                self.writer.foresee(0 if written[number][0] else remaining)
        return written

    def _verdicts(self, rows: Sequence[Example], device: str | None) -> Iterator[str]:
        answers = [Prediction.of(row, row.turns[-1].response, False, False) for row in rows]
        for answer in self.scorer.checked(answers, device) if answers else ():
            assert answer.support
            unsupported = "" if answer.support.supported else "the answer is not supported"
            yield answer.support.unchecked or unsupported


def _is_prose(text: str) -> bool:
    signs = sum(character in '{}[]<>=|\\/_"$' or character.isdigit() for character in text)
    return len(plain_words(text)) >= _LEAST_WORDS and signs <= _MOST_SIGNS * len(text)


def _row(document: Document, number: int, pairs: Sequence[Written], source: str) -> Example:
    """The last pair is asked, and any other is the conversation so far."""
    *earlier, (question, answer) = pairs
    history = (Turn(asked, (said,), trained=False) for asked, said in earlier)
    turn = Turn(question, (replace(document.passage, gold=True), answer))
    # A yes or a no is scored by itself, and its reason is only trained on.
    answers = (answer.split()[0].strip(".,:;!"),) if is_yes_or_no(answer) else (answer,)
    name = f"{document.id}-{number}"
    return Example(name, (*history, turn), answers=answers, origin=document.id, split_group=source)
