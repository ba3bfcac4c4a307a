"""Tells a reasoning model's thoughts from its answer."""

import re

MARKS = ("<think>", "</think>", "<thinking>", "</thinking>", "[THINK]", "[/THINK]")
OPENING, CLOSING = MARKS[:2]
FIELDS = ("reasoning_content", "reasoning", "thinking")  # in which a message may keep it apart
_OPENING, _CLOSING = (re.compile("|".join(map(re.escape, MARKS[n::2]))) for n in (0, 1))


def with_reasoning(reasoning: str, answer: str) -> str:
    return f"{OPENING}{reasoning}{CLOSING} {answer}"


def opens_with_reasoning(text: str) -> bool:
    return text.lstrip().startswith(MARKS[::2])


def split_reasoning(text: str) -> tuple[str, str]:
    """The reasoning and the answer. Reasoning that is cut off leaves no answer.

    The opening mark may be missing, since some templates write it into the prompt. One that
    stands later in the text is only mentioned.
    """
    opening, closing = _OPENING.match(text, len(text) - len(text.lstrip())), _CLOSING.search(text)
    if not opening and (not closing or _OPENING.search(text, 0, closing.start())):
        return "", text
    start = opening.end() if opening else 0
    if not closing:
        return text[start:].strip(), ""
    return text[start : closing.start()].strip(), text[closing.end() :].strip()
