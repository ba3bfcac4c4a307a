"""The one way from Examples to tokens, for training and for inference alike."""

import copy
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, starmap, tee
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from tokenizers import AddedToken
from transformers import PreTrainedTokenizerBase

from cings.data import reasoning, reflection
from cings.data.examples import IMAGE_TOKEN, Example, Reflection
from cings.errors import CingsError
from cings.layout.chat_template import ChatTemplate, added_bos
from cings.layout.placement import Layout
from cings.layout.roles import Role, Span, Tokens
from cings.layout.tokenization import SpanTokenizer, cut_to_fit, showing_answer

_CHARACTERS_PER_CALL = 500_000


class ImageText(Protocol):
    """What a processor writes in place of a template's `placeholder`."""

    placeholder: str
    identity: str

    def text_for(self, width: int, height: int) -> str: ...


class ChatTokenizer:
    """An image is one token, `image_tokens` times over, unless a processor gives its text."""

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        layout: Layout,
        image_tokens: int = 0,
        image_text: ImageText | None = None,
    ) -> None:
        if layout.reflection and image_tokens:
            raise CingsError("Self-RAG's layout is for language models, not for a VLM.")
        if layout.reflection:
            tokenizer = _with_reflection_tokens(tokenizer)
        self.tokenizer = tokenizer
        self.reflection_ids = reflection_ids(tokenizer) if layout.reflection else {}
        self.layout = layout
        self.image_tokens, self._image_text = image_tokens, image_text
        self._spans = SpanTokenizer(tokenizer, line_break_ends=layout.captions)
        placeholder = image_text.placeholder if image_text else IMAGE_TOKEN
        self.template = ChatTemplate(tokenizer, layout, placeholder)
        # The first position is an attention sink, and an image there gets chaotic gradients.
        stand_in = (tokenizer.bos_token or tokenizer.eos_token) if layout.opening_token else ""
        self.caption_opening = added_bos(tokenizer) or str(stand_in or "")
        self.end_of_turn = "\n" if layout.captions else self.template.end_of_turn
        (self.end_of_turn_id,) = self._spans.special_ids(self.end_of_turn)
        self.template_token_ids = self._spans.special_ids(self.template.sample + self.end_of_turn)

    @property
    def identity(self) -> str:
        """Equal for two of these only if they give the same tokens."""
        images = self._image_text.identity if self._image_text else self.image_tokens
        template = f"{self.template.sample}{self.end_of_turn}{images}"
        return f"{self.layout}{template}{self._spans.definition}"

    def training_rows(self, examples: Iterable[Example], limit: int) -> Iterator[Tokens | None]:
        """Tokens of each whole conversation; None where it cannot fit and still show its answer."""
        for fitted in self._showing_answers(examples, limit, self._cut_rows):
            yield fitted[1] if fitted else None

    def prompts(self, examples: Iterable[Example], limit: int) -> Iterator[Tokens | None]:
        """The training layout of each example, cut where its last response starts."""
        for tokens, starts_character in self._encode(examples, self._render_with_stand_in):
            end = np.flatnonzero(tokens.roles != Role.RESPONSE)[-1] + 1
            yield cut_to_fit(Tokens(tokens.ids[:end], tokens.roles[:end]), starts_character, limit)

    def prompts_showing_answers(
        self, examples: Iterable[Example], limit: int
    ) -> Iterator[tuple[Example, Tokens] | None]:
        """Each example with its prompt. It loses distractors if a cut would remove its answer."""
        return self._showing_answers(examples, limit, self.prompts)

    def prompt_text(self, example: Example) -> str:
        """What `prompts` tokenises, with no context cut."""
        spans = self._render_with_stand_in(example)
        while spans[-1].role == Role.RESPONSE:
            spans.pop()
        return "".join(span.text for span in spans)

    def render(self, example: Example) -> list[Span]:
        if self.layout.captions:
            start = Span(self.caption_opening, Role.TEMPLATE, control=True)
            end = Span(self.end_of_turn, Role.RESPONSE, control=True)
            images = (Span(text, Role.IMAGE, control=True) for text in self._image_texts(example))
            return [start, *images, Span(example.turns[-1].response, Role.RESPONSE), end]
        messages = self.layout.conversation(example)
        try:
            return self.template.render(messages, self._image_texts(example))
        except CingsError as error:
            raise CingsError(f"{example.origin}: {error}") from error

    def decode_answer(self, ids: Sequence[int], unfinished: bool = False) -> str:
        """Without special tokens, and with any reasoning between the usual marks."""
        ids, text, start, end = list(ids), "", 0, 0
        while end < len(ids):
            found = (one for one in self._marks if ids[end : end + len(one[0])] == one[0])
            run, mark = next(found, ([], ""))
            if run:
                text += self._decode(ids[start:end], skip_special_tokens=True) + mark
                start = end + len(run)
            end += len(run) or 1
        text = (text + self._decode(ids[start:], skip_special_tokens=True)).strip()
        is_unmarked = not any(mark in text for mark in reasoning.MARKS)
        # The opening mark may stand in the prompt.
        is_cut_off = self.layout.reasoning and unfinished and is_unmarked
        return reasoning.OPENING + text if is_cut_off else text

    def pieces(self, ids: Sequence[int]) -> list[str]:
        """Each token's text, with the space that a decoder strips from a text's first token."""
        lead = self.tokenizer.encode("a", add_special_tokens=False)
        return [self._decode([*lead, token])[len(self._decode(lead)) :] for token in ids]

    def decode_spans(self, tokens: Tokens) -> list[Span]:
        """Read the ids back as runs of one role: what the model sees, not what was meant."""
        edges = [0, *(np.flatnonzero(np.diff(tokens.roles)) + 1), len(tokens.ids)]
        # Decoders treat the first token specially, so runs are told apart within whole prefixes.
        prefixes = [self._decode(tokens.ids[:edge].tolist()) for edge in edges]
        return [
            Span(longer[len(shorter) :], Role(tokens.roles[start]))
            for start, (shorter, longer) in zip(edges, pairwise(prefixes), strict=False)
        ]

    def passages_in(self, prompt: Tokens) -> list[str]:
        """The text of the last turn's passages, as far as the prompt holds it."""
        start = np.flatnonzero(prompt.roles == Role.RESPONSE).max(initial=0)
        start = 0 if self.layout.prompt and self.layout.prompt.has_context_in_system else start
        spans = self.decode_spans(Tokens(prompt.ids[start:], prompt.roles[start:]))
        return [span.text.strip() for span in spans if span.role == Role.CONTEXT]

    def _cut_rows(self, examples: Iterable[Example], limit: int) -> Iterator[Tokens | None]:
        for tokens, starts_character in self._encode(examples, self.render):
            yield cut_to_fit(tokens, starts_character, limit)

    def _showing_answers(
        self,
        examples: Iterable[Example],
        limit: int,
        tokenise: Callable[[Iterable[Example], int], Iterator[Tokens | None]],
    ) -> Iterator[tuple[Example, Tokens] | None]:
        def cut(example: Example) -> Tokens | None:
            return next(tokenise([example], limit))

        def context_in(tokens: Tokens) -> str:
            return self._decode(tokens.ids[tokens.roles == Role.CONTEXT].tolist())

        examples, again = tee(examples)
        for example, tokens in zip(again, tokenise(examples, limit), strict=True):
            if tokens and tokens.removed and example.answerable:
                whole = next(tokenise([example], sys.maxsize))
                assert whole
                yield showing_answer(example, whole, cut, context_in)
            else:
                yield (example, tokens) if tokens else None

    def _render_with_stand_in(self, example: Example) -> list[Span]:
        # How a prompt's end is tokenised can depend on what follows, so something must follow.
        answer = reasoning.with_reasoning("A", "A") if self.layout.reasoning else "A"
        stand_in = Reflection(reflection.DO_NOT_RETRIEVE) if self.layout.reflection else answer
        example = replace(example, turns=tuple(replace(one, trained=True) for one in example.turns))
        return self.render(example.with_last_turn(reply=(*example.turns[-1].passages, stand_in)))

    def _image_texts(self, example: Example) -> list[str]:
        if self._image_text and example.image:
            return list(starmap(self._image_text.text_for, example.image_sizes))
        return [IMAGE_TOKEN] * len(example.images)

    @cached_property
    def _marks(self) -> list[tuple[list[int], str]]:
        """Tokens that tell reasoning from the answer, the longest run first, and their marks."""
        added = self.tokenizer.get_added_vocab()
        runs = [([added[mark]], mark) for mark in reasoning.MARKS if mark in added]
        for text, mark in self.template.wrappers.items():
            ((tokens, _),) = self._spans.encode([[Span(text, Role.RESPONSE, control=True)]])
            runs.append((tokens.ids.tolist(), mark))
        return sorted(runs, key=lambda run: -len(run[0]))

    def _encode(
        self, examples: Iterable[Example], render: Callable[[Example], list[Span]]
    ) -> Iterator[tuple[Tokens, NDArray[np.bool_]]]:
        pending: list[list[Span]] = []
        characters = 0
        for spans in map(render, examples):
            pending.append(spans)
            characters += sum(len(span.text) for span in spans)
            if characters >= _CHARACTERS_PER_CALL:
                yield from starmap(self._with_room_for_image, self._spans.encode(pending))
                pending, characters = [], 0
        yield from starmap(self._with_room_for_image, self._spans.encode(pending))

    def _with_room_for_image(
        self, tokens: Tokens, starts_character: NDArray[np.bool_]
    ) -> tuple[Tokens, NDArray[np.bool_]]:
        copies = np.where(tokens.roles == Role.IMAGE, self.image_tokens, 1)
        widened = Tokens(tokens.ids.repeat(copies), tokens.roles.repeat(copies))
        return widened, starts_character.repeat(copies)

    def _decode(self, ids: Sequence[int], skip_special_tokens: bool = False) -> str:
        text = self.tokenizer.decode(
            list(ids), skip_special_tokens=skip_special_tokens, clean_up_tokenization_spaces=False
        )
        return str(text)


def reflection_ids(tokenizer: PreTrainedTokenizerBase) -> dict[str, int]:
    """The ids of Self-RAG's tokens, if the tokenizer has them all."""
    added = tokenizer.get_added_vocab()
    has_all = all(token in added for token in reflection.TOKENS)
    return {token: added[token] for token in reflection.TOKENS} if has_all else {}


def _with_reflection_tokens(tokenizer: PreTrainedTokenizerBase) -> PreTrainedTokenizerBase:
    tokenizer = copy.deepcopy(tokenizer)
    special = {token.content for token in tokenizer.added_tokens_decoder.values() if token.special}
    missing = (token for token in reflection.TOKENS if token not in special)
    new = [AddedToken(token, normalized=False, special=True) for token in missing]
    tokenizer.add_tokens(list(new), special_tokens=True)
    return tokenizer
