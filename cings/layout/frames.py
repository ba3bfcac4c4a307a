"""What a chat template writes around a conversation's messages, found by giving it numbered slots.

Of N messages, the content of the nth is slot n, and its reasoning is slot N + n.
"""

import re
from typing import Any, NamedTuple

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from cings.data.examples import IMAGE_TOKEN
from cings.data.reasoning import FIELDS
from cings.errors import CingsError
from cings.layout.placement import Layout
from cings.layout.plain_template import added_bos, gap_after_bos

_SLOT = re.compile(r"CINGS_SLOT_(\d+)_")


class Shape(NamedTuple):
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


class Frames(dict[Shape, Frame]):
    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, layout: Layout, placeholder: str = IMAGE_TOKEN
    ) -> None:
        self._tokenizer, self._layout, self._placeholder = tokenizer, layout, placeholder

    def __missing__(self, shape: Shape) -> Frame:
        try:
            self[shape] = self._frame(shape)
        except (TemplateError, TypeError) as error:
            raise _unusable(shape, str(error)) from error
        return self[shape]

    def _frame(self, shape: Shape) -> Frame:
        messages, count = self._messages(shape), len(shape.speakers)
        reasons = count - 1 in shape.reasoning
        variables = {"enable_thinking": True} if reasons else {}
        text = self._written(messages, False, variables)
        pieces = _SLOT.split(text)
        texts, slots = pieces[::2], list(map(int, pieces[1::2]))
        if sorted(slot for slot in slots if slot < count) != list(range(count)):
            raise _unusable(shape, "it leaves out or repeats a message")
        if any(slots[n + 1 : n + 2] != [s - count] for n, s in enumerate(slots) if s >= count):
            raise _unusable(shape, "it does not write reasoning once, just before its reply")
        if self._layout.typed_template and text.count(self._placeholder) != shape.images:
            raise _unusable(shape, f"it does not write one {self._placeholder} for an image")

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

    def _messages(self, shape: Shape) -> list[dict[str, Any]]:
        count, messages = len(shape.speakers), list[dict[str, Any]]()
        for number, speaker in enumerate(shape.speakers):
            slot = f"CINGS_SLOT_{number}_"
            images = [{"type": "image"}] * shape.images * (number == shape.speakers.index("user"))
            parts = [*images, {"type": "text", "text": slot}]
            messages.append({"role": speaker, "content": parts if self._is_typed else slot})
            if number in shape.reasoning:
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
        Frames(tokenizer, Layout(source, typed_template=True), placeholder)[Shape(images=1)]
    except CingsError:
        return False
    return True


def _unusable(shape: Shape, cause: str) -> CingsError:
    return CingsError(
        f"The chat template cannot write the messages {', '.join(shape.speakers)}: {cause}. "
        "`--data.chat_template plain` takes any conversation."
    )
