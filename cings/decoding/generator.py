"""A model with its layout and limits: all that a decoder has to work with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from cings.batches.packing import Prompt
from cings.data.examples import Example
from cings.data.images import LazyImage
from cings.data.predictions import Prediction
from cings.decoding.generation import Choose, generate, likeliest
from cings.decoding.prompts import by_length
from cings.errors import CingsError
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.layout.roles import Role
from cings.models.language_model import LanguageModel


@dataclass(frozen=True)
class Generator:
    model: LanguageModel
    chat_tokenizer: ChatTokenizer
    max_new_tokens: int
    prompt_limit: int
    batch_size: int

    @property
    def encoder(self) -> ChatTokenizer:
        """The released name of `chat_tokenizer`."""
        return self.chat_tokenizer

    def prompt(self, example: Example, image: LazyImage | None = None) -> Prompt:
        (tokens,) = self.chat_tokenizer.prompts([example], self.prompt_limit)
        if tokens is None:
            raise CingsError(
                f"{example.origin}: the question is too long: "
                f"the model has room for {self.prompt_limit} tokens."
            )
        return Prompt(example, tokens, image if Role.IMAGE in tokens.roles else None)

    def without_context(self, prompt: Prompt) -> Prompt:
        """An image is context too."""
        return self.prompt(replace(prompt.example.without_context(), image=""), prompt.image)

    def together(self, prompts: Sequence[Prompt], choose: Choose = likeliest) -> list[list[int]]:
        """Continue the prompts in one batch."""
        ids = [prompt.tokens.ids.tolist() for prompt in prompts]
        images = [prompt.image for prompt in prompts if prompt.image]
        return generate(self.model, ids, self.max_new_tokens, images, choose)

    def in_batches(self, prompts: Sequence[Prompt], choose: Choose = likeliest) -> list[list[int]]:
        """The same for any number of prompts, in batches of like length."""
        answers: dict[int, list[int]] = {}
        for group in by_length(prompts, self.batch_size):
            batch = [prompts[n] for n in group]
            answers |= zip(group, self.together(batch, _renumbered(choose, group)), strict=True)
        return [answers[n] for n in range(len(prompts))]

    def prediction(self, prompt: Prompt, answer: Sequence[int], **decoding: Any) -> Prediction:
        return Prediction.of(
            prompt.example,
            self.chat_tokenizer.decode_answer(answer),
            context_cut=prompt.tokens.removed > 0,
            unfinished=len(answer) == self.max_new_tokens,
            **decoding,
        )

    def greedy(self, prompts: Sequence[Prompt]) -> list[Prediction]:
        return list(map(self.prediction, prompts, self.in_batches(prompts)))


def _renumbered(choose: Choose, group: Sequence[int]) -> Choose:
    return lambda rows, logits: choose([group[row] for row in rows], logits)
