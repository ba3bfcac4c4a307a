"""Where passages and their markers stand within a turn."""

from __future__ import annotations

import datetime
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal, cast

from cings.data.examples import Example, Passage, Reflection, Turn
from cings.data.reflection import CLOSE_PASSAGE, OPEN_PASSAGE, RETRIEVE
from cings.errors import CingsError
from cings.layout.rag_prompt import RagPrompt
from cings.layout.roles import Message, Role, Span

ContextSide = Literal["output", "input"]

QUESTION_MARKER = "\n\nQuestion:"

_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_PAPER_MARKERS = {"output": ("## Context", "## Answer"), "input": ("### Context:", "### Answer")}


@dataclass(frozen=True)
class Layout:
    """All that decides how a conversation is written out. An export records it.

    Args:
        chat_template: The model's own, in Jinja.
        context_side: Whether passages go in the assistant's turn (output) or the user's (input).
        context_marker: The text before a passage.
        answer_marker: The text between the passages and the response.
        system: The system text for rows that have none.
        captions: LLaVA's plain template, which has only the image, its caption and a line break.
            The other fields then take effect in the second stage.
        reflection: Self-RAG's layout, whose own tokens take the place of the markers.
        typed_template: The template is a processor's, which takes messages as lists of typed parts
            and places the image itself.
        opening_token: With captions, a token precedes the image even if the tokenizer adds none.
        prompt: A RAG prompt, in place of the markers.
        generation_prompt: A reply without passages starts after the template's generation prompt,
            and whatever else the template writes before it is part of the response.
        reasoning: Prompts ask for reasoning, which follows the passages.
        date: What the template takes for today.
        repeat_question: The question stands again after marked passages.
    """

    chat_template: str
    context_side: ContextSide = "output"
    context_marker: str = _PAPER_MARKERS["output"][0]
    answer_marker: str = _PAPER_MARKERS["output"][1]
    system: str = ""
    captions: bool = False
    reflection: bool = False
    typed_template: bool = False
    opening_token: bool = False
    prompt: RagPrompt | None = None
    generation_prompt: bool = False
    reasoning: Literal["after_passages"] | None = None
    date: str = ""
    repeat_question: bool = False

    def __post_init__(self) -> None:
        if isinstance(stored := cast(object, self.prompt), dict):
            object.__setattr__(self, "prompt", RagPrompt(**stored))
        for marker in (self.context_marker, self.answer_marker):
            if marker != marker.strip():
                raise CingsError(f"A marker cannot start or end blank: {marker!r}.")
        if not self.context_marker or (not self.answer_marker and self.context_side == "output"):
            raise CingsError(
                "A marker cannot be empty, except the answer's with --data.context_side input."
            )
        if self.reflection and self.context_side == "input":
            raise CingsError("Self-RAG's passages stand in the reply, not on the input side.")

    @property
    def placement(self) -> str:
        """Where passages stand, in words."""
        turn = "the assistant's turn" if self.context_side == "output" else "the user's turn"
        return f"a RAG prompt in {turn}" if self.prompt else turn

    def on_side(self, side: ContextSide) -> Layout:
        """Move the context. Each side has its own markers, so these change with it."""
        if side == self.context_side:
            return self
        context, answer = _PAPER_MARKERS[side]
        markers = {"context_marker": context, "answer_marker": answer}
        return replace(self, context_side=side, prompt=None, **markers)  # type: ignore[arg-type]

    def with_prompt(self, prompt: RagPrompt) -> Layout:
        marker, _ = _PAPER_MARKERS["input"]
        return replace(
            self.on_side("input"), context_marker=marker, answer_marker="", prompt=prompt
        )

    def with_reasoning(self, reasons: bool) -> Layout:
        return replace(self, reasoning="after_passages" if reasons else None)

    @property
    def writes_date(self) -> bool:
        return bool(_TODAY.search(self.chat_template))

    @property
    def dated_template(self) -> str:
        def written(call: re.Match[str]) -> str:
            return json.dumps(datetime.date.fromisoformat(self.date).strftime(call[2]))

        return _TODAY.sub(written, self.chat_template) if self.date else self.chat_template

    @property
    def numbered_markers(self) -> tuple[str, str]:
        """Among several passages, what stands before the first one's number, and a later one's."""
        stem = self.context_marker.rstrip(":")
        return stem, f"\n\n{stem.lstrip('# ')}"

    def conversation(self, example: Example) -> list[Message]:
        system = self._system(example)
        messages = [Message("system", system)] if system else []
        for turn in example.turns:
            user, assistant = self.messages(turn)
            messages += [Message("user", user), Message("assistant", assistant, turn.trained)]
        return messages

    def _system(self, example: Example) -> list[Span]:
        """The system message: the row's own text and then, if it has context, the prompt's."""
        own, (*earlier, last) = (example.system or self.system).strip(), example.turns
        if self.prompt and self.prompt.has_context_in_system and any(t.passages for t in earlier):
            raise CingsError(
                f"{example.origin}: an earlier turn has passages, and a system message holds only "
                "those of the last. Move {context} to the prompt's user message."
            )
        is_prompted = example.has_context or example.keeps_system_prompt
        if not (self.prompt and self.prompt.system and is_prompted):
            return [Span(own, Role.TEMPLATE)] if own else []
        filled = self.prompt.filled(self.prompt.system, last.question, last.passages)
        return [Span(f"{own}\n\n", Role.TEMPLATE), *filled] if own else filled

    def messages(self, turn: Turn) -> tuple[list[Span], list[Span]]:
        """The content of the user's message and of the assistant's."""
        if self.reflection:
            return [Span(turn.question, Role.INSTRUCTION)], list(_reflective(turn))
        response = Span(turn.response, Role.RESPONSE)
        if not turn.passages:
            return [Span(turn.question, Role.INSTRUCTION)], [response]
        if self.prompt:
            return self.prompt.filled(self.prompt.user, turn.question, turn.passages), [response]
        user = [Span(turn.instruction.strip(), Role.INSTRUCTION)]
        if self.context_side == "output":
            return user, self._interleaved(turn)
        user += [*self._context(turn.passages, gap=" "), *self._after_context(turn)]
        if not self.answer_marker:
            return user, [response]
        marker = Span(self.answer_marker, Role.MARKER)
        return user, [marker, Span(f" {turn.response}", Role.RESPONSE)]

    def _interleaved(self, turn: Turn) -> list[Span]:
        # A space belongs to the span after it, because that is where tokenizers attach it.
        spans: list[Span] = []
        gap = ""
        for is_context, group in groupby(turn.reply, key=lambda part: isinstance(part, Passage)):
            run = Turn("", tuple(group))
            if is_context:
                spans += [*self._context(run.passages, gap), *self._after_context(turn)]
                spans.append(Span(f" {self.answer_marker}", Role.MARKER))
            elif run.response:
                lead = " " if spans else ""
                line_breaks = _closing_line_breaks(str(run.reply[-1]))
                spans.append(Span(lead + run.response + line_breaks, Role.RESPONSE))
                gap = "" if line_breaks else " "
        return [*spans[:-1], spans[-1]._replace(text=spans[-1].text.rstrip())]

    def _after_context(self, turn: Turn) -> list[Span]:
        if not self.repeat_question:
            return _cue(turn)
        question = Span(f" {turn.instruction.strip()}", Role.INSTRUCTION)
        return [Span(QUESTION_MARKER, Role.MARKER), question, *_cue(turn)]

    def _context(self, passages: Sequence[Passage], gap: str) -> list[Span]:
        markers = [gap + self.context_marker]
        if len(passages) > 1:
            first, later = self.numbered_markers
            markers = [f"{gap}{first}1:", *(f"{later}{n}:" for n in range(2, len(passages) + 1))]
        return [
            span
            for marker, passage in zip(markers, passages, strict=True)
            for span in (Span(marker, Role.MARKER), Span(f" {passage}", Role.CONTEXT))
        ]


def _cue(turn: Turn) -> list[Span]:
    gap = "\n" if turn.cue.startswith("\n") else " "
    return [Span(gap + turn.cue.strip(), Role.INSTRUCTION)] if turn.cue.strip() else []


def _reflective(turn: Turn) -> Iterator[Span]:
    for part in turn.reply:
        if isinstance(part, Passage):
            yield Span(RETRIEVE + OPEN_PASSAGE, Role.MARKER, control=True)
            yield Span(f"{part.title}\n{part.text}" if part.title else part.text, Role.CONTEXT)
            yield Span(CLOSE_PASSAGE, Role.MARKER, control=True)
        elif isinstance(part, Reflection):
            yield Span(part.token, Role.RESPONSE, control=True)
        else:
            yield Span(part, Role.RESPONSE)


def _closing_line_breaks(text: str) -> str:
    return "\n" * text[len(text.rstrip()) :].count("\n")
