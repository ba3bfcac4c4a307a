"""How a model is asked for each kind of question about a passage, and how its reply is read."""

import re
import zlib
from collections.abc import Sequence

from cings.data.examples import Passage
from cings.judge.client import Question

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
