"""Wraps messages in a chat template, keeping track of which characters are whose.

The template only ever sees numbered slots. Messages go into the slots afterwards, so no span is
found by searching, and nothing that a user wrote is interpreted.
"""

import re
from collections.abc import Sequence
from typing import Any

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from cings.data.examples import IMAGE_TOKEN
from cings.errors import CingsError
from cings.layout.roles import Message, Role, Span

IMAGE_SPAN = Span(IMAGE_TOKEN, Role.IMAGE, control=True)
_SLOT = re.compile(r"CINGS_SLOT_(\d+)_")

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


def plain_template(tokenizer: PreTrainedTokenizerBase) -> str:
    """A template for base models, which needs no token that pretraining left untrained."""
    return ("{{ bos_token }}" if added_bos(tokenizer) else "") + _PLAIN_TURNS


def added_bos(tokenizer: PreTrainedTokenizerBase) -> str:
    """The token with which the tokenizer starts every text, if there is one."""
    return str(tokenizer.bos_token) if tokenizer.encode("a")[0] == tokenizer.bos_token_id else ""


def self_rag_template(tokenizer: PreTrainedTokenizerBase) -> str:
    """The plain one, for a model that was trained with the tokenizer adding the first token."""
    gap = "{{ ' ' }}" if _gap_after_bos(tokenizer) else ""
    return plain_template(tokenizer).replace("{{ bos_token }}", "{{ bos_token }}" + gap)


def _gap_after_bos(tokenizer: PreTrainedTokenizerBase) -> str:
    """SentencePiece may put a space before a text, but not after a first token written into it."""
    written = tokenizer.encode(f"{added_bos(tokenizer)}a", add_special_tokens=False)
    return " " if added_bos(tokenizer) and written != tokenizer.encode("a")[: len(written)] else ""


class ChatTemplate:
    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, source: str, typed: bool = False
    ) -> None:
        self._typed = typed
        self._tokenizer = tokenizer
        self._source = source
        self._frames: dict[tuple[tuple[str, ...], bool], list[str]] = {}
        added = tokenizer.added_tokens_decoder.values()
        self._added_tokens = tuple(token.content for token in added)
        self._special_tokens = [token.content for token in added if token.special]
        self.end_of_turn = self._find_end_of_turn()

    @property
    def sample(self) -> str:
        """The template's own text around one exchange."""
        return "".join(self._frame(("user", "assistant"))[::2])

    def render(self, messages: Sequence[Message], image: bool = False) -> list[Span]:
        """Spans of the whole conversation. The last is the assistant's end-of-turn token.

        An `image` goes with the user's first message.
        """
        speakers = tuple(message.speaker for message in messages)
        if image and not self._typed:
            first = speakers.index("user")
            opened = Message(
                "user", [IMAGE_SPAN, Span("\n", Role.TEMPLATE), *messages[first].content]
            )
            messages = [*messages[:first], opened, *messages[first + 1 :]]
        before, *rest = self._frame(speakers, image and self._typed)
        spans: list[Span] = []
        for slot, after in zip(rest[::2], rest[1::2], strict=True):
            speaker, content, trained = messages[int(slot)]
            if speaker == "assistant":
                before, content = self._start_reply(before, content)
                end, after = self._end_reply(after)
                content = [*content, Span(end, Role.RESPONSE, control=True)]
                content = content if trained else list(map(_without_loss, content))
            spans += [*self._template_spans(before), *content]
            before = after
        return spans

    def _template_spans(self, text: str) -> list[Span]:
        parts = text.split(IMAGE_TOKEN) if self._typed else [text]
        first, *others = (Span(part, Role.TEMPLATE, control=True) for part in parts)
        return [first, IMAGE_SPAN, *others] if others else [first]

    def _start_reply(self, header: str, content: list[Span]) -> tuple[str, list[Span]]:
        """Make sure that no token can hold both the end of the header and the response."""
        first = content[0]
        stands_apart = first.control or header.endswith(("\n", *self._added_tokens))
        if first.role != Role.RESPONSE or stands_apart:
            return header, content
        bare = header.rstrip(" ")
        space = header[len(bare) :] or " "
        return bare, [first._replace(text=space + first.text), *content[1:]]

    def _end_reply(self, following: str) -> tuple[str, str]:
        """Split what follows a reply into its end of turn, added if absent, and the rest."""
        blank, token, rest = following.partition(self.end_of_turn)
        if token and not blank.strip():
            return blank + token, rest
        return self.end_of_turn, following

    def _find_end_of_turn(self) -> str:
        closing = self._frame(("user", "assistant"))[-1].lstrip()
        candidates = [token for token in self._special_tokens if closing.startswith(token)]
        end_of_turn = max(candidates, key=len, default=self._tokenizer.eos_token)
        if not end_of_turn:
            raise CingsError("The tokenizer has no end-of-text token, so a reply could never end.")
        return str(end_of_turn)

    def _frame(self, speakers: tuple[str, ...], image: bool = False) -> list[str]:
        """Template text and slot numbers, alternating."""
        if (speakers, image) not in self._frames:
            slots = [{"role": who, "content": f"CINGS_SLOT_{n}_"} for n, who in enumerate(speakers)]
            try:
                text = self._as_processor_would(slots, image) if self._typed else self._apply(slots)
            except (TemplateError, TypeError) as error:
                raise _unusable(speakers, str(error)) from error
            frame = _SLOT.split(text)
            if sorted(map(int, frame[1::2])) != list(range(len(speakers))):
                raise _unusable(speakers, "it leaves out or repeats a message")
            if self._typed and text.count(IMAGE_TOKEN) != image:
                raise _unusable(speakers, f"it does not write one {IMAGE_TOKEN} for an image")
            self._frames[speakers, image] = frame
        return self._frames[speakers, image]

    def _as_processor_would(self, slots: list[dict[str, str]], image: bool) -> str:
        """A processor adds the first token, and prompts with a header that replies may not have."""
        parts = [[{"type": "text", "text": slot["content"]}] for slot in slots]
        if image:
            parts[[slot["role"] for slot in slots].index("user")].insert(0, {"type": "image"})
        typed = [{**slot, "content": content} for slot, content in zip(slots, parts, strict=True)]
        _, reply, closing = self._apply(typed).partition(slots[-1]["content"])
        bos, prompt = added_bos(self._tokenizer), self._apply(typed[:-1], prompting=True)
        opening = "" if prompt.startswith(bos) else bos + _gap_after_bos(self._tokenizer)
        return opening + prompt + reply + closing

    def _apply(self, messages: list[Any], prompting: bool = False) -> str:
        text = self._tokenizer.apply_chat_template(
            messages, chat_template=self._source, tokenize=False, add_generation_prompt=prompting
        )
        return str(text)


def _without_loss(span: Span) -> Span:
    """A reply that is only shown is part of the prompt for those after it."""
    if span.role != Role.RESPONSE:
        return span
    return span._replace(role=Role.TEMPLATE if span.control else Role.INSTRUCTION)


def takes_typed_parts(tokenizer: PreTrainedTokenizerBase, source: str) -> bool:
    try:
        ChatTemplate(tokenizer, source, typed=True)._frame(("user", "assistant"), image=True)
    except CingsError:
        return False
    return True


def _unusable(speakers: Sequence[str], cause: str) -> CingsError:
    return CingsError(
        f"The chat template cannot write the messages {', '.join(speakers)}: {cause}. "
        "`--data.chat_template plain` takes any conversation."
    )
