"""The one way from Examples to tokens, for training and for inference alike."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise, starmap

import numpy as np
from numpy.typing import NDArray
from tokenizers import AddedToken
from transformers import PreTrainedTokenizerBase

from cings.data import reasoning, reflection
from cings.data.examples import Example, Reflection
from cings.errors import CingsError
from cings.layout.chat_template import IMAGE_SPAN, ChatTemplate, added_bos
from cings.layout.placement import Layout
from cings.layout.roles import Role, Span, Tokens
from cings.layout.tokenization import SpanTokenizer
from cings.layout.truncation import cut_to_fit

_CHARACTERS_PER_CALL = 500_000


class ChatTokenizer:
    """`image_tokens` is the number of positions that an image takes."""

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, layout: Layout, image_tokens: int = 0
    ) -> None:
        if layout.reflection and image_tokens:
            raise CingsError("Self-RAG's layout is for language models, not for a VLM.")
        if layout.reflection:
            tokenizer = _with_reflection_tokens(tokenizer)
        self.tokenizer = tokenizer
        self.reflection_ids = reflection_ids(tokenizer) if layout.reflection else {}
        added = tokenizer.get_added_vocab()
        self._reasoning_marks = {added[mark]: mark for mark in reasoning.MARKS if mark in added}
        self.layout = layout
        self.image_tokens = image_tokens
        self._spans = SpanTokenizer(tokenizer, line_break_ends=layout.captions)
        self._template = ChatTemplate(tokenizer, layout.chat_template, layout.typed_template)
        # The first position is an attention sink, and an image there gets chaotic gradients.
        stand_in = (tokenizer.bos_token or tokenizer.eos_token) if layout.opening_token else ""
        self.caption_opening = added_bos(tokenizer) or str(stand_in or "")
        self.end_of_turn = "\n" if layout.captions else self._template.end_of_turn
        (self.end_of_turn_id,) = self._spans.special_ids(self.end_of_turn)
        self.template_token_ids = self._spans.special_ids(self._template.sample + self.end_of_turn)

    @property
    def identity(self) -> str:
        """Equal for two of these only if they give the same tokens."""
        template = f"{self._template.sample}{self.end_of_turn}{self.image_tokens}"
        return f"{self.layout}{template}{self._spans.definition}"

    def training_rows(self, examples: Iterable[Example], limit: int) -> Iterator[Tokens | None]:
        """Tokens of each whole conversation; None where even cut context leaves it too long."""
        for tokens, starts_character in self._encode(examples, self.render):
            yield cut_to_fit(tokens, starts_character, limit)

    def prompts(self, examples: Iterable[Example], limit: int) -> Iterator[Tokens | None]:
        """The training layout of each example, cut where its last response starts."""
        for tokens, starts_character in self._encode(examples, self._render_with_stand_in):
            end = np.flatnonzero(tokens.roles != Role.RESPONSE)[-1] + 1
            yield cut_to_fit(Tokens(tokens.ids[:end], tokens.roles[:end]), starts_character, limit)

    def render(self, example: Example) -> list[Span]:
        if self.layout.captions:
            start = Span(self.caption_opening, Role.TEMPLATE, control=True)
            end = Span(self.end_of_turn, Role.RESPONSE, control=True)
            return [start, IMAGE_SPAN, Span(example.turns[-1].response, Role.RESPONSE), end]
        messages = self.layout.conversation(example)
        try:
            return self._template.render(messages, image=bool(example.image))
        except CingsError as error:
            raise CingsError(f"{example.origin}: {error}") from error

    def decode_answer(self, ids: Sequence[int]) -> str:
        """Without special tokens, but for those that tell reasoning from the answer."""
        marks = self._reasoning_marks
        runs = (
            marks[mark] if mark is not None else self._decode(list(run), skip_special_tokens=True)
            for mark, run in groupby(ids, lambda token: token if token in marks else None)
        )
        return "".join(runs).strip()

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

    def _render_with_stand_in(self, example: Example) -> list[Span]:
        # How a prompt's end is tokenised can depend on what follows, so something must follow.
        stand_in = Reflection(reflection.DO_NOT_RETRIEVE) if self.layout.reflection else "A"
        example = replace(example, turns=tuple(replace(one, trained=True) for one in example.turns))
        return self.render(example.with_last_turn(reply=(*example.turns[-1].passages, stand_in)))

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
