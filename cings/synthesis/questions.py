"""Questions and answers that a model writes about a corpus's passages, and the checks on them."""

import hashlib
import heapq
import logging
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cings.data.examples import Example, Passage, Turn
from cings.data.predictions import Prediction
from cings.errors import CingsError, require_at_least
from cings.judge.client import Judge, Question
from cings.retrieval.corpus import Corpus
from cings.retrieval.index import Document
from cings.scoring.matching import is_yes_or_no, plain_words
from cings.scoring.refusals import is_refusal
from cings.scoring.scorer import Scorer
from cings.scoring.words import names_and_numbers
from cings.synthesis.distractors import evidence, sentences_of, word_set
from cings.synthesis.outcome import Outcome

logger = logging.getLogger("cings")

Written = tuple[str, str]  # a question and its answer

FOLLOW_UP = "follow_up"
KINDS = ("short", "long", "yes_or_no", FOLLOW_UP)
EXAMPLES_NAMES = "Orla Venn"

_PASSAGES = (
    Passage(
        "Descale it monthly. Fill it with vinegar and water, boil that, and rinse it twice. "
        "The lid locks above 60 degrees.",
        "Orla kettle: Care",
    ),
    Passage(
        "Staff book trips online. A manager approves any over $900, since those come out of the "
        "team's budget. Taxis are not paid for.",
        "Travel at Venn",
    ),
)
_STAND_ALONE = "Name its subject, since the user has not seen the text."
_FORM = 'Go by the text alone. Start the question with "Question:", and the answer with "Answer:".'
# A small model follows examples far better than instructions, and a server reads them only once.
_TASKS: dict[str, tuple[str, Written, Written]] = {
    "short": (
        f"Write a question about one fact in this text. {_STAND_ALONE} Answer in a few words.",
        ("How often should I descale the Orla kettle?", "Monthly"),
        ("Who approves a trip that costs over $900 at Venn?", "A manager"),
    ),
    "long": (
        f"Write a question that asks how or why, and that this text answers. {_STAND_ALONE} "
        "Answer in two or three sentences.",
        (
            "How do I descale the Orla kettle?",
            "Fill it with vinegar and water, and boil that. Then rinse it twice.",
        ),
        (
            "Why do some trips at Venn need approval?",
            "Trips over $900 come out of the team's budget. So a manager approves them.",
        ),
    ),
    "yes": (
        f"Write a yes-or-no question to which this text says yes. {_STAND_ALONE} Give the reason.",
        ("Does the lid of the Orla kettle lock?", "Yes. The lid locks above 60 degrees."),
        ("Can staff at Venn book trips online?", "Yes. Staff book trips online."),
    ),
    "no": (
        f"Write a yes-or-no question to which this text says no. {_STAND_ALONE} Give the reason.",
        ("Does the lid of the Orla kettle lock at 40 degrees?", "No. It locks above 60 degrees."),
        ("Does Venn pay for taxis?", "No. Taxis are not paid for."),
    ),
    FOLLOW_UP: (
        "The user has asked that question. Write a short next one about another fact in this text, "
        'which may say "it" or "they". Answer in one sentence.',
        ("And when does its lid lock?", "The lid locks above 60 degrees."),
        ("Where do I book it?", "Staff book trips online."),
    ),
}
# An answer runs up to any further question.
_REPLY = re.compile(
    r"question[*\s]*:[*\s]*(\S[^\n]*?)[*\s]*\banswer[*\s]*:[*\s]*(\S.*?)(?=\n\W*question\b[^:\n]{0,4}:|\Z)",
    re.IGNORECASE | re.DOTALL,
)

_QUESTION_MARKS = ("?", "\N{FULLWIDTH QUESTION MARK}", "\N{ARABIC QUESTION MARK}")
_POINTS_AT_THE_TEXT = re.compile(
    r"\b(?:(?:the|given|provided) (?:passage|text|excerpt|paragraph|article|section|author|context)"
    r"(?! (?:of|[a-z]+ (?:of|in|for))\b)|the (?:document|example|table|code|list)(?: \w+)?\?"
    r"|above\?|below\?|here|the following|mentioned|described|discussed)(?!\w)",
    re.IGNORECASE,
)
_POINTS_BACK = re.compile(
    r"\b(?:this|these)\b|^(?:\w+ ){1,2}(?:it|they)\b(?! \w+ to\b)", re.IGNORECASE
)
_IS_CLOSED = re.compile(
    r"(?:is|are|was|were|do|does|did|can|could|must|should|will|has|have) (?!.* or )", re.IGNORECASE
)
_IS_OPEN = re.compile(r"(?:what|which|who|when|where|why|how)\b", re.IGNORECASE)
_ASKS_FOR_A_NUMBER = re.compile(r"\b(?:how many|(?:what|which) year)\b", re.IGNORECASE)
_NUMBER = re.compile(
    r"\d|\b(?:no|none|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen"
    r"|\w+ty|dozens?|hundreds?|thousands?|\w+illions?|unlimited|any)\b",
    re.IGNORECASE,
)
_NEGATION = re.compile(r"\b(?:no|not|never|cannot|only|without)\b|n't\b", re.IGNORECASE)


_LEAST_WORDS = 12
_MOST_SIGNS = 0.1  # of a passage's characters


def kind_at(number: int) -> str:
    return KINDS[number % len(KINDS)]


def request(passage: Passage, earlier: Sequence[Written | None]) -> Question[Written]:
    """For the passage's next question. A follow-up comes after the latest short one."""
    kind, asked = kind_at(len(earlier)), [pair[0] for pair in earlier if pair]
    if kind == "yes_or_no":
        kind = ("yes", "no")[(zlib.crc32(passage.text.encode()) + len(earlier) // len(KINDS)) % 2]
    task, *examples = _TASKS[kind]
    instructions, history = f"{task} {_FORM}", list[str]()
    for shown, (question, answer), (before, _) in zip(
        _PASSAGES, examples, _TASKS["short"][1:], strict=True
    ):
        material = _material(shown) | ({"asked": before} if kind == FOLLOW_UP else {})
        history.append(Question(material, instructions, _parse).text)
        history.append(f"Question: {question}\nAnswer: {answer}")
    material = _material(passage)
    if kind == FOLLOW_UP:
        material["asked"] = (earlier[-KINDS.index(FOLLOW_UP)] or ("", ""))[0]
    if len(earlier) >= len(KINDS):
        material["asked already"] = asked
        instructions = f"Take another fact than in the questions asked already. {instructions}"
    return Question(material, instructions, _parse, must_end=True, history=tuple(history))


def _material(passage: Passage) -> dict[str, object]:
    return {"title": passage.title, "text": passage.text}


def _parse(reply: str) -> Written | None:
    found = _REPLY.search(reply)
    return (found[1], found[2].strip("* \t\r\n")) if found else None


def flaw_in(row: Example, seen: set[frozenset[str]]) -> str:
    """Why the row cannot be kept, or nothing. It adds to `seen`."""
    turn = row.turns[-1]
    question, answer, is_follow_up = turn.question, turn.response, len(row.turns) > 1
    asked, said, known = map(word_set, (question, answer, str(turn.passages[0])))
    if not question.endswith(_QUESTION_MARKS):
        return "it is no question"
    if (asked | said) & (word_set(EXAMPLES_NAMES) - known):
        return "it borrows from the examples that the model was shown"
    leans_on_more = len(asked & known) < 2 or _POINTS_BACK.search(question)
    if _POINTS_AT_THE_TEXT.search(question) or (leans_on_more and not is_follow_up):
        return "the question does not stand alone"
    if is_refusal(answer):
        return "the answer is a refusal"
    if answer.endswith(":"):
        return "the answer only announces a list"
    if said <= asked and not is_yes_or_no(answer):
        return "the question gives its answer away"
    if not _is_of_the_kind_asked_for(question, answer):
        return "the answer is of another kind than the question asks for"
    if not _follows_from_the_passage(row):
        return "the passage does not give that answer to that question"
    # "Who built Zed?" and "When was Zed built?" differ only in their first words and answers.
    likenesses = {asked.union(plain_words(question)[:1])}
    likenesses |= set() if is_yes_or_no(answer) else {asked | said}
    if likenesses & seen:
        return "it repeats another question"
    seen.update(likenesses)
    return ""


def _is_of_the_kind_asked_for(question: str, answer: str) -> bool:
    if _IS_CLOSED.match(question):
        return is_yes_or_no(answer)
    if is_yes_or_no(answer):
        return not _IS_OPEN.match(question)
    return not _ASKS_FOR_A_NUMBER.search(question) or bool(_NUMBER.search(answer))


def _follows_from_the_passage(row: Example) -> bool:
    """The checker may pass a true sentence that answers another question."""
    turn = row.turns[-1]
    passage, asked = turn.passages[0], word_set(turn.question)
    _, (start, end) = evidence(row, [turn.response])
    if is_yes_or_no(turn.response):
        sentence = passage.text[start:end]
        if plain_words(turn.response)[0] in ("yes", "true"):
            return names_and_numbers(turn.question) <= word_set(str(passage))
        return bool(_NEGATION.search(sentence)) or not asked <= word_set(
            f"{passage.title} {sentence}"
        )
    previous = max((at for at, _ in sentences_of(passage.text) if at < start), default=start)
    telling = (asked - word_set(passage.title)) & word_set(passage.text)
    return not telling or not telling.isdisjoint(word_set(passage.text[previous:end]))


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
                if is_prose:
                    yield document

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
                self.writer.count_future_calls(0 if written[number][0] else remaining)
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
