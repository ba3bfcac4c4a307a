"""What shows, without a model, that a written question and its answer are not worth keeping."""

import re

from cings.data.examples import Example
from cings.scoring.answers import is_yes_or_no
from cings.scoring.refusals import is_refusal
from cings.scoring.strict import plain_words
from cings.scoring.support.words import names_and_numbers
from cings.synthesis.distractors import word_set
from cings.synthesis.evidence import evidence, sentences_of
from cings.synthesis.question_kinds import EXAMPLES_NAMES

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
    """The checker reads only the answer, and so passes any true sentence."""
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
