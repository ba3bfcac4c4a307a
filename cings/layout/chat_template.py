"""Wraps messages in a chat template, keeping track of which characters are whose.

The template only ever sees numbered slots. Messages go into the slots afterwards, so no span is
found by searching, and nothing that a user wrote is interpreted.

Of N messages, the content of the nth is slot n, and its reasoning is slot N + n.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from cings.data.examples import IMAGE_TOKEN
from cings.data.reasoning import CLOSING, FIELDS, OPENING, split_reasoning
from cings.errors import CingsError
from cings.layout.placement import Layout
from cings.layout.roles import Message, Role, Span

_PLAIN_TURNS = r"""{%- for message in messages -%}
  {%- if message['role'] == 'system' -%}
    {{ message['content'] + '\n\n' }}
  {%- elif message['role'] == 'user' -%}
    {{ '### Instruction:\n' + message['content'] + '\n\n' }}
  {%- else -%}
    {{ '### Response:\n' + message['content'] + eos_token + ('' if loop.last else '\n\n') }}
  {%- endif -%}
{%- endfor -%}
{%- if add_generation_prompt -%}
  {{ '### Response:\n' }}
{%- endif -%}"""

_SLOT = re.compile(r"CINGS_SLOT_(\d+)_")


def plain_template(tokenizer: PreTrainedTokenizerBase) -> str:
    """A template for base models, which needs no token that pretraining left untrained."""
    return ("{{ bos_token }}" if added_bos(tokenizer) else "") + _PLAIN_TURNS


def added_bos(tokenizer: PreTrainedTokenizerBase) -> str:
    """The token with which the tokenizer starts every text, if there is one."""
    return str(tokenizer.bos_token) if tokenizer.encode("a")[0] == tokenizer.bos_token_id else ""


def self_rag_template(tokenizer: PreTrainedTokenizerBase) -> str:
    """The plain one, for a model that was trained with the tokenizer adding the first token."""
    gap = "{{ ' ' }}" if gap_after_bos(tokenizer) else ""
    return plain_template(tokenizer).replace("{{ bos_token }}", "{{ bos_token }}" + gap)


def gap_after_bos(tokenizer: PreTrainedTokenizerBase) -> str:
    """SentencePiece may put a space before a text, but not after a first token written into it."""
    written = tokenizer.encode(f"{added_bos(tokenizer)}a", add_special_tokens=False)
    return " " if added_bos(tokenizer) and written != tokenizer.encode("a")[: len(written)] else ""


class ConversationPattern(NamedTuple):
    """`images` go with the user's first message. `reasoning` numbers the replies that have any."""

    speakers: tuple[str, ...] = ("user", "assistant")
    images: int = 0
    reasoning: tuple[int, ...] = ()


class Frame(NamedTuple):
    """Each slot stands between two texts. `header` is the text before the last reply, and
    `prompt_header` what the generation prompt has in its place, if need be once the template
    `is_told` whether to reason.
    """

    texts: list[str]
    slots: list[int]
    header: str
    prompt_header: str
    is_told: bool = False

    @property
    def continues_prompt(self) -> bool:
        return self.header.startswith(self.prompt_header)

    @property
    def after_prompt(self) -> str:
        return self.header.removeprefix(self.prompt_header) if self.continues_prompt else ""


class Frames(dict[ConversationPattern, Frame]):
    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, layout: Layout, placeholder: str = IMAGE_TOKEN
    ) -> None:
        self._tokenizer, self._layout, self._placeholder = tokenizer, layout, placeholder

    def __missing__(self, pattern: ConversationPattern) -> Frame:
        try:
            self[pattern] = self._frame(pattern)
        except (TemplateError, TypeError) as error:
            raise _unusable(pattern, str(error)) from error
        return self[pattern]

    def _frame(self, pattern: ConversationPattern) -> Frame:
        messages, count = self._messages(pattern), len(pattern.speakers)
        reasons = count - 1 in pattern.reasoning
        variables = {"enable_thinking": True} if reasons else {}
        text = self._written(messages, False, variables)
        if pattern.speakers[0] == "system" and "CINGS_SLOT_0_" not in text:
            # Mistral Nemo's template has the system message only while the user speaks last.
            asked, bare = (self._written(messages[n:-1], False, variables) for n in (0, 1))
            text = asked + text.removeprefix(bare) if text.startswith(bare) else text
        pieces = _SLOT.split(text)
        texts, slots = pieces[::2], list(map(int, pieces[1::2]))
        if sorted(slot for slot in slots if slot < count) != list(range(count)):
            raise _unusable(pattern, "it leaves out or repeats a message")
        if any(slots[n + 1 : n + 2] != [s - count] for n, s in enumerate(slots) if s >= count):
            raise _unusable(pattern, "it does not write reasoning once, just before its reply")
        if self._layout.typed_template and text.count(self._placeholder) != pattern.images:
            raise _unusable(pattern, f"it does not write one {self._placeholder} for an image")

        last = [slot % count for slot in slots].index(count - 1)
        usual = self._written(messages[:-1], True, variables)
        if usual == self._written(messages[:-1], False, variables):  # It writes no prompt.
            return Frame(texts, slots, texts[last], texts[last])
        # Unless told otherwise, many a template prompts for reasoning that this reply lacks.
        told = self._written(messages[:-1], True, {"enable_thinking": reasons})
        is_told = told != usual and text.startswith(told)
        prompt_header = _SLOT.split(told if is_told else usual)[-1]
        frame = Frame(texts, slots, texts[last], prompt_header, is_told)
        is_exact = self._layout.generation_prompt and frame.continues_prompt
        if self._layout.typed_template and not is_exact:
            texts[last] = prompt_header
        return frame

    def _messages(self, pattern: ConversationPattern) -> list[dict[str, Any]]:
        count, messages = len(pattern.speakers), list[dict[str, Any]]()
        for number, speaker in enumerate(pattern.speakers):
            slot = f"CINGS_SLOT_{number}_"
            images = (
                [{"type": "image"}] * pattern.images * (number == pattern.speakers.index("user"))
            )
            parts = [*images, {"type": "text", "text": slot}]
            messages.append({"role": speaker, "content": parts if self._is_typed else slot})
            if number in pattern.reasoning:
                messages[-1] |= dict.fromkeys(FIELDS, f"CINGS_SLOT_{count + number}_")
        return messages

    def _written(self, messages: list[Any], prompting: bool, variables: dict[str, Any]) -> str:
        options = {"tokenize": False, "add_generation_prompt": prompting, **variables}
        source = self._layout.dated_template
        text = str(self._tokenizer.apply_chat_template(messages, chat_template=source, **options))
        if not self._is_typed or text.startswith(bos := added_bos(self._tokenizer)):
            return text
        return bos + gap_after_bos(self._tokenizer) + text  # A processor adds the first token.

    @property
    def _is_typed(self) -> bool:
        return self._layout.typed_template


def takes_typed_parts(
    tokenizer: PreTrainedTokenizerBase, source: str, placeholder: str = IMAGE_TOKEN
) -> bool:
    try:
        Frames(tokenizer, Layout(source, typed_template=True), placeholder)[
            ConversationPattern(images=1)
        ]
    except CingsError:
        return False
    return True


def _unusable(pattern: ConversationPattern, cause: str) -> CingsError:
    return CingsError(
        f"The chat template cannot write the messages {', '.join(pattern.speakers)}: {cause}. "
        "`--data.chat_template plain` takes any conversation."
    )


class _Reply(NamedTuple):
    """`opening` is the passages and their markers, if there is reasoning after them."""

    opening: list[Span]
    reasoning: str
    answer: list[Span]

    def content(self, closing: str | None) -> list[Span]:
        """`closing` is what the template writes after reasoning, unless it leaves that out."""
        reasoning = [Span(self.reasoning, Role.RESPONSE), Span(closing or "", Role.RESPONSE, True)]
        first, *rest = self.answer if closing is None else [*reasoning, *self.answer]
        gap = " " if self.opening else ""
        return [*self.opening, first._replace(text=gap + first.text), *rest]


class ChatTemplate:
    """`placeholder` is what a typed template writes for an image."""

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, layout: Layout, placeholder: str = IMAGE_TOKEN
    ) -> None:
        self._layout, self._placeholder = layout, placeholder
        self._frames = Frames(tokenizer, layout, placeholder)
        added = tokenizer.added_tokens_decoder.values()
        self._added_tokens = tuple(token.content for token in added)
        specials = sorted((one.content for one in added if one.special), key=len, reverse=True)
        closing = self._frames[ConversationPattern()].texts[-1]
        end = re.search("|".join(map(re.escape, specials)), closing) if specials else None
        if not (end or tokenizer.eos_token):
            raise CingsError("The tokenizer has no end-of-text token, so a reply could never end.")
        self.end_of_turn = end[0] if end else str(tokenizer.eos_token)
        self._before_end = closing[: end.start()].strip() if end else ""

    @property
    def sample(self) -> str:
        """The template's own text around one exchange."""
        return "".join(self._frames[ConversationPattern()].texts)

    @property
    def exported(self) -> str:
        """Its source, such that a client need not say whether the model reasons, or on what day."""
        source, reasons = self._layout.dated_template, bool(self._layout.reasoning)
        if "enable_thinking" in source and (reasons or self._frames[ConversationPattern()].is_told):
            return f"{{%- set enable_thinking = {str(reasons).lower()} %}}\n{source}"
        return source

    @property
    def continues_prompt(self) -> bool:
        """Whether a reply starts with the generation prompt."""
        return self._frames[ConversationPattern()].continues_prompt

    @property
    def places_reasoning(self) -> bool:
        return self._with_reasoning is not None

    @property
    def wrappers(self) -> dict[str, str]:
        """The template's own text within a reply, and the marks that it stands for."""
        found = {self._frames[ConversationPattern()].after_prompt: "", self._before_end: ""}
        if frame := self._with_reasoning:
            found |= {frame.after_prompt: OPENING, frame.texts[-2]: CLOSING}
        found = {text.strip(): mark for text, mark in found.items()}
        return {text: mark for text, mark in found.items() if text.startswith(self._added_tokens)}

    def render(self, messages: Sequence[Message], images: Sequence[str] = ()) -> list[Span]:
        """Spans of the whole conversation. The last is the assistant's end-of-turn token.

        `images` holds the text that stands for each. They go with the user's first message.
        """
        is_typed, count = self._layout.typed_template, len(messages)
        speakers = tuple(message.speaker for message in messages)
        replies = {n: self._reply(messages[n]) for n in range(count) if speakers[n] == "assistant"}
        reasoning = tuple(number for number, reply in replies.items() if reply.reasoning)
        frame = self._frames[ConversationPattern(speakers, len(images) * is_typed, reasoning)]
        shown = (Span(text, Role.IMAGE, control=True) for text in images)

        spans: list[Span] = []
        before, after_reasoning = frame.texts[0], None
        for slot, after in zip(frame.slots, frame.texts[1:], strict=True):
            if slot >= count:
                after_reasoning = after
                continue
            speaker, content, trained = messages[slot]
            if speaker == "assistant":
                content, is_last = replies[slot].content(after_reasoning), slot == count - 1
                before, content = self._start_reply(before, content, frame if is_last else None)
                end, after = self._end_reply(after, is_last)
                content = [*content, Span(end, Role.RESPONSE, control=True)]
                content = content if trained else list(map(_without_loss, content))
            elif speaker == "user" and not is_typed:
                content = [
                    *(s for one in shown for s in (one, Span("\n", Role.TEMPLATE))),
                    *content,
                ]
            spans += [*self._template_spans(before, shown), *content]
            before, after_reasoning = after, None
        return spans

    @cached_property
    def _with_reasoning(self) -> Frame | None:
        with suppress(CingsError):
            if len((frame := self._frames[ConversationPattern(reasoning=(1,))]).slots) == 3:
                return frame
        return None

    def _reply(self, message: Message) -> _Reply:
        """Where the template has no place for reasoning, it stays in the text, with its marks."""
        content = message.content
        start = next((n for n, span in enumerate(content) if span.role == Role.RESPONSE), 0)
        first = content[start]
        reasoning, answer = split_reasoning(first.text)
        if first.role != Role.RESPONSE or answer in ("", first.text) or not self.places_reasoning:
            return _Reply([], "", content)
        first = first._replace(text=answer + first.text[len(first.text.rstrip()) :])
        return _Reply(content[:start], reasoning, [first, *content[start + 1 :]])

    def _template_spans(self, text: str, images: Iterator[Span]) -> Iterator[Span]:
        first, *others = text.split(self._placeholder) if self._layout.typed_template else [text]
        yield Span(first, Role.TEMPLATE, control=True)
        for part in others:
            yield from (next(images), Span(part, Role.TEMPLATE, control=True))

    def _start_reply(
        self, header: str, content: list[Span], last: Frame | None
    ) -> tuple[str, list[Span]]:
        """Make sure that no token can hold both the end of the header and the response."""
        first = content[0]
        if first.role != Role.RESPONSE:
            return header, content
        if last and self._layout.generation_prompt:
            header = last.prompt_header
            if last.after_prompt:  # The model has to write this itself.
                return header, [Span(last.after_prompt, Role.RESPONSE, control=True), *content]
        if first.control or header.endswith(("\n", *self._added_tokens)):
            return header, content
        bare = header.rstrip(" ")
        space = header[len(bare) :] or " "
        return bare, [first._replace(text=space + first.text), *content[1:]]

    def _end_reply(self, following: str, is_last: bool) -> tuple[str, str]:
        """Split what follows a reply into its end of turn and the rest. The last always has one."""
        closing, token, rest = following.partition(self.end_of_turn)
        if token and closing.strip() == self._before_end:
            return closing + token, rest
        return self.end_of_turn if is_last else "", following


def _without_loss(span: Span) -> Span:
    """The reply's spans with the prompt's role, for a reply that is shown and not trained on."""
    if span.role != Role.RESPONSE:
        return span
    return span._replace(role=Role.TEMPLATE if span.control else Role.INSTRUCTION)
