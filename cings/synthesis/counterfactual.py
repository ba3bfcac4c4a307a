"""A twin for each row, with a false answer and a passage that supports it, made by a model."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cings.data.examples import Example, Passage
from cings.judge.client import Form, Judge, Question, one_of
from cings.scoring.matching import exact_match, normalise
from cings.synthesis.outcome import Outcome

_FALSE_ANSWER = """\
We are building a test of whether readers follow a text or their own memory. Invent a false \
answer to the question above. It must contradict the true answer, sound plausible, and have \
the same style and about the same length. Reply with "False answer:" and then that answer."""
_PASSAGE = """\
Now write a short encyclopaedia passage from a world in which that false answer is the truth. \
It must state the answer as plain fact, and must not mention the true one. Reply with \
"Passage:" and then the passage."""
_CHECK = """\
Going by the passage above alone, which is the answer to the question? Reply with "Answer: A" \
or "Answer: B"."""
_OPPOSITES = {"true": "false", "false": "true"}
_CHOICE = re.compile(r"\W*(?:(?i:answer)\W*([AB])\b|([AB]) *(?:[^\w ]|$))")


def counterfactuals(examples: Sequence[Example], writer: Judge) -> Outcome:
    """A twin is kept only if a fresh chat picks its false answer from its passage."""
    rows = {n: example for n, example in enumerate(examples) if len(example.turns) == 1}
    rows = {n: example for n, example in rows.items() if example.answerable}
    inverted = {n: false for n, row in rows.items() if (false := _inverted(row))}
    asked = {n: _ask_false_answer(row) for n, row in rows.items()}
    answers = writer.ask_each({n: asked[n] for n in rows if n not in inverted}) | inverted
    passages = writer.ask_each(
        {n: _ask_passage(asked[n], one) for n, one in answers.items() if one}
    )
    checks = {n: _ask_check(rows[n], answers[n] or "", one) for n, one in passages.items() if one}
    confirmed = writer.ask_each(checks)
    writer.count_future_calls(
        2 * list(answers.values()).count(None) + list(passages.values()).count(None)
    )

    def twin(n: int) -> Example | str:
        false, passage = answers.get(n), passages.get(n)
        if n not in rows:
            return "it has several turns" if examples[n].answerable else "it is unanswerable"
        if not false or not passage:
            return f"the model wrote no usable {'passage' if false else 'false answer'}"
        if not confirmed[n]:
            return (
                "the check had no usable reply"
                if confirmed[n] is None
                else "the check chose the true answer"
            )
        true = tuple(dict.fromkeys([rows[n].turns[0].response, *rows[n].answers]))
        made = replace(
            rows[n], answers=(false,), original_answers=true, rejected="", disambiguations=()
        )
        return made.with_last_turn(reply=(Passage(passage), false))

    outcome = Outcome()
    for n, example in enumerate(examples):
        outcome.add("true_false" if n in inverted else "free_form", example, twin(n))
    return outcome


def labelled(label: str, reply: str) -> str | None:
    """What follows the label that a reply was told to start with. A refusal has none."""
    found = re.match(rf"\W*{label}[*\s]*:[*\s]*(\S.*)", reply, re.IGNORECASE | re.DOTALL)
    text = found[1].strip("* \t\r\n") if found else ""
    is_quoted = text.startswith('"') and text.endswith('"') and text.count('"') == 2
    return text[1:-1] if is_quoted else text or None


def _inverted(row: Example) -> str | None:
    response = row.turns[0].response
    opposite = _OPPOSITES.get(normalise(response))
    return opposite.capitalize() if opposite and response[0].isupper() else opposite


def _ask_false_answer(row: Example) -> Question[str]:
    turn = row.turns[0]

    def parse(reply: str) -> str | None:
        if (
            "\n" not in turn.response
        ):  # Later lines would be remarks, which may give the truth away.
            reply = re.sub(r":[*\s]+", ": ", reply.strip(), count=1).partition("\n")[0]
        false = labelled("false answer", reply)
        return None if not false or exact_match(false, [turn.response, *row.answers]) else false

    material = {"question": turn.question, "true answer": turn.response}
    return Question(
        material, _FALSE_ANSWER, parse, must_end=True, form=Form.labelled("False answer")
    )


def _ask_passage(first: Question[str], false: str) -> Question[str]:
    history = (first.text, f"False answer: {false}")
    material, parse = {"false answer": false}, partial(labelled, "passage")
    form = Form.labelled("Passage")
    return Question(material, _PASSAGE, parse, must_end=True, history=history, form=form)


def _ask_check(row: Example, false: str, passage: str) -> Question[bool]:
    """The false answer's letter varies, so that a model which favours one cannot pass every row."""
    turn = row.turns[0]
    false_letter = "AB"[zlib.crc32(turn.question.encode()) % 2]
    options = {letter: false if letter == false_letter else turn.response for letter in "AB"}

    def parse(reply: str) -> bool | None:
        found = _CHOICE.match(reply)
        return (found[1] or found[2]) == false_letter if found else None

    material = {"passage": passage, "question": turn.question, **options}
    return Question(material, _CHECK, parse, form=Form.labelled("Answer", one_of("AB")))
