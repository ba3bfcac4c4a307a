"""Questions and answers that a model writes about a corpus's passages, and the checks on them."""

import hashlib
import heapq
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cings.data.examples import Example, Passage
from cings.data.predictions import Prediction
from cings.errors import CingsError, require_at_least
from cings.judge.client import Judge, Question
from cings.retrieval.corpus import Corpus
from cings.retrieval.index import Document
from cings.scoring.refusals import is_refusal
from cings.scoring.scorer import Scorer
from cings.scoring.strict import plain_words
from cings.scoring.support.words import content_words
from cings.synthesis.outcome import Outcome

logger = logging.getLogger("cings")

_TASK = """\
Write one question that this text answers, as a user would type it into a search. Name its \
subject, since the user has not seen the text. Then answer it in one short sentence, from the \
text alone. Reply with two lines, which start with "Question:" and "Answer:"."""
_AGAIN = "Write a question and its answer in the same way."
_ANOTHER = "Write a question about another fact than these, and its answer, in the same way."
# A small model follows examples far better than instructions, and a server reads them only once.
_EXAMPLES = (
    (
        Passage("Descale it monthly. The lid locks above 60 degrees.", "Orla kettle: Care"),
        "How often should I descale the Orla kettle?",
        "You should descale it monthly.",
    ),
    (
        Passage("Staff book trips online. A manager approves any over $900.", "Travel at Venn"),
        "Who approves a trip that costs over $900 at Venn?",
        "A manager approves it.",
    ),
)
_EXAMPLES_NAMES = frozenset(content_words("Orla Venn"))
_REPLY = re.compile(r"\W*question[*\s]*:[*\s]*(\S.*?)[*\s]*\banswer[*\s]*:[*\s]*(\S.*)", re.I)
_POINTS_AT_THE_TEXT = re.compile(
    r"\b(?:(?:the|given|provided) (?:passage|text|excerpt|paragraph|article|section|author|context)"
    r"(?! (?:of|[a-z]+ (?:of|in|for))\b)|the (?:document|example|table|code|list)(?: \w+)?\?"
    r"|this|these|above\?|below\?|here|the following|mentioned|described|discussed)(?!\w)"
    r"|^(?:\w+ ){1,2}(?:it|they)\b(?! \w+ to\b)",
    re.IGNORECASE,
)
_LEAST_WORDS = 12
_MOST_SIGNS = 0.1  # of a passage's characters

_Written = tuple[str, str]  # a question and its answer


@dataclass(frozen=True)
class QuestionWriting:
    """`limit` is how many passages are drawn. A larger one holds every smaller one."""

    writer: Judge
    scorer: Scorer
    limit: int | None = None
    per_passage: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        require_at_least(1, "--per_passage", self.per_passage)

    def about(self, corpus: Corpus, device: str | None) -> Outcome:
        is_dry = self.writer.options.dry_run
        if not is_dry:
            self.scorer.checked([], device)  # A checker that cannot be had must show now.
        documents = self._drawn(corpus)
        rows, seen = [], set[frozenset[str]]()
        for document, written in zip(documents, self._written(documents), strict=True):
            for number, pair in enumerate(written, start=1):
                row = _row(document, number, pair or ("", ""), corpus.source_of(document))
                rows.append((row, _flaw(row, seen) if pair else "the model wrote no usable reply"))
        if len({row.split_group for row, _ in rows}) == 1:
            logger.warning("All passages are of one document, so splits will go by passage.")
            rows = [(replace(row, split_group=""), flaw) for row, flaw in rows]
        sound = [] if is_dry else [row for row, flaw in rows if not flaw]
        verdicts, outcome = iter(self._verdicts(sound, device)), Outcome()
        for row, flaw in rows:
            outcome.add("question", row, flaw or next(verdicts, "") or row)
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

    def _written(self, documents: Sequence[Document]) -> list[list[_Written | None]]:
        """After a passage's first unusable reply, it would only be asked the same again."""
        written: list[list[_Written | None]] = [[] for _ in documents]
        for remaining in reversed(range(self.per_passage)):
            asked = {
                number: _ask(documents[number].passage, [pair[0] for pair in own if pair])
                for number, own in enumerate(written)
                if all(own)
            }
            for number, pair in self.writer.ask_each(asked).items():
                written[number].append(pair)
                self.writer.foresee(0 if pair else remaining)
        return written

    def _verdicts(self, rows: Sequence[Example], device: str | None) -> Iterator[str]:
        answers = [Prediction.of(row, row.answers[0], False, False) for row in rows]
        for answer in self.scorer.checked(answers, device) if answers else ():
            assert answer.support
            unsupported = "" if answer.support.supported else "the answer is not supported"
            yield answer.support.unchecked or unsupported


def _is_prose(text: str) -> bool:
    signs = sum(character in '{}[]<>=|\\/_"$' or character.isdigit() for character in text)
    return len(plain_words(text)) >= _LEAST_WORDS and signs <= _MOST_SIGNS * len(text)


def _ask(passage: Passage, earlier: Sequence[str]) -> Question[_Written]:
    history: list[str] = []
    for shown, question, answer in _EXAMPLES:
        request = Question(_material(shown), _AGAIN if history else _TASK, _parse).text
        history += [request, f"Question: {question}\nAnswer: {answer}"]
    material = _material(passage) | ({"asked already": list(earlier)} if earlier else {})
    instructions = _ANOTHER if earlier else _AGAIN
    return Question(material, instructions, _parse, history=tuple(history))


def _material(passage: Passage) -> dict[str, object]:
    return {"title": passage.title, "text": passage.text}


def _parse(reply: str) -> _Written | None:
    found = _REPLY.search(reply)
    return (found[1], found[2].strip("* \t\r")) if found else None


def _row(document: Document, number: int, written: _Written, source: str) -> Example:
    question, answer = written
    gold = [replace(document.passage, gold=True)]
    name = f"{document.id}-{number}"
    row = Example.from_question(question, gold, (answer,), id=name, origin=document.id)
    return replace(row, split_group=source)


def _flaw(row: Example, seen: set[frozenset[str]]) -> str:
    """Why the row cannot be kept, if that shows without the checker. It adds to `seen`."""
    (turn,), (answer,) = row.turns, row.answers
    asked = frozenset(content_words(turn.question))
    if not turn.question.endswith(("?", "\N{FULLWIDTH QUESTION MARK}", "\N{ARABIC QUESTION MARK}")):
        return "it is no question"
    known, said = set(content_words(str(turn.passages[0]))), set(content_words(answer))
    if (asked | said) & (_EXAMPLES_NAMES - known):
        return "it borrows from the examples that the model was shown"
    if len(asked & known) < 2 or _POINTS_AT_THE_TEXT.search(turn.question):
        return "the question does not stand alone"
    if is_refusal(answer):
        return "the answer is a refusal"
    if answer.endswith(":"):
        return "the answer only announces a list"
    if said <= asked and plain_words(answer)[:1] not in (["yes"], ["no"]):
        return "the question gives its answer away"
    # "Who built Zed?" and "When was Zed built?" differ only in their first words and answers.
    likenesses = {asked.union(plain_words(turn.question)[:1]), asked | said}
    if likenesses & seen:
        return "it repeats another question"
    seen.update(likenesses)
    return ""
