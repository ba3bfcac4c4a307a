"""All that a decoder has to work with: a model, its layout, and the one token loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot
from torch.nn.utils.rnn import pad_sequence

from cings.batches.prompts import Prompt, by_length
from cings.data.examples import Example, Passage
from cings.data.images import LazyImage
from cings.data.predictions import Prediction
from cings.decoding.kv_cache import KvCache
from cings.decoding.prompt_lookup import PromptLookup
from cings.errors import CingsError
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.layout.roles import Role
from cings.models.language_model import LanguageModel

# From the numbers of the prompts that go on, and their logits [B, V], to their next tokens [B].
Choose = Callable[[list[int], Tensor], Tensor]
_Extend = Callable[[int, Sequence[int]], bool]


def likeliest(rows: list[int], logits: Tensor) -> Tensor:
    return logits.argmax(dim=-1)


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
        """The same for any number of prompts, in batches of similar length."""
        answers: dict[int, list[int]] = {}
        for group in by_length(prompts, self.batch_size):
            batch = [prompts[n] for n in group]
            answers |= zip(group, self.together(batch, _renumbered(choose, group)), strict=True)
        return [answers[n] for n in range(len(prompts))]

    def passages_seen(self, prompt: Prompt) -> tuple[Passage, ...]:
        return prompt.passages_seen(self.chat_tokenizer)

    def prediction(self, prompt: Prompt, answer: Sequence[int], **decoding: Any) -> Prediction:
        unfinished = len(answer) == self.max_new_tokens
        return Prediction.of(
            prompt.example.with_passages(self.passages_seen(prompt)),
            self.chat_tokenizer.decode_answer(answer, unfinished),
            context_cut=prompt.tokens.removed > 0,
            unfinished=unfinished,
            **decoding,
        )

    def greedy(self, prompts: Sequence[Prompt]) -> list[Prediction]:
        return list(map(self.prediction, prompts, self.in_batches(prompts)))


@torch.no_grad()
def generate(
    model: LanguageModel,
    prompts: Sequence[Sequence[int]],
    max_new_tokens: int,
    images: Sequence[LazyImage] = (),
    choose: Choose = likeliest,
) -> list[list[int]]:
    """The tokens that follow each prompt, without the stop token."""
    answers: list[list[int]] = [[] for _ in prompts]

    def extend(row: int, tokens: Sequence[int]) -> bool:
        """Whether the answer goes on after these."""
        for token in tokens:
            if token in model.stop_ids:
                return False
            answers[row].append(token)
        return len(answers[row]) < max_new_tokens

    def draft(row: int, rows: int) -> list[int]:
        # Any other way of choosing is promised one set of logits for each row and step.
        room = max_new_tokens - len(answers[row]) - 1 if choose is likeliest else 0
        return lookups[row].draft(answers[row], rows, room)

    if prompts and model.takes_packed_path(max(map(len, prompts)) + max_new_tokens):
        lookups = list(map(PromptLookup, prompts))
        _packed(KvCache(model, prompts, images, max_new_tokens), choose, extend, draft)
    elif prompts:
        _padded(model, prompts, max_new_tokens, images, choose, extend)
    return answers


def _packed(
    cache: KvCache, choose: Choose, extend: _Extend, draft: Callable[[int, int], list[int]]
) -> None:
    """One pass checks a row's whole draft, of which it keeps what the model would have said."""
    drafts: dict[int, list[int]] = {row: [] for row in cache.rows}
    while cache.rows:
        chosen = iter(choose(cache.rows, cache.logits).tolist())
        unread, rejected = [], []
        for row in cache.rows:
            own = list(islice(chosen, len(drafts[row]) + 1))
            agreed = next(n for n, token in enumerate(own) if [token] != drafts[row][n : n + 1])
            rejected.append(len(drafts[row]) - agreed)
            goes_on = extend(row, own[: agreed + 1])
            drafts[row] = draft(row, len(cache.rows)) if goes_on else []
            unread.append([own[agreed], *drafts[row]] if goes_on else [])
        cache.advance(unread, rejected)


def _padded(
    model: LanguageModel,
    prompts: Sequence[Sequence[int]],
    max_new_tokens: int,
    images: Sequence[LazyImage],
    choose: Choose,
    extend: _Extend,
) -> None:
    """transformers knows each architecture's cache, so it runs the loop and takes our tokens."""
    live = list(range(len(prompts)))

    def dictate(_: Tensor, logits: Tensor) -> Tensor:
        chosen = torch.full_like(logits[:, 0], model.stop_ids[0], dtype=torch.long)
        if live:
            chosen[live] = tokens = choose(list(live), logits[live])
            pairs = zip(live, tokens.tolist(), strict=True)
            live[:] = [row for row, token in pairs if extend(row, [token])]
        return one_hot(chosen, logits.shape[1]).to(logits.dtype)

    rows = [torch.tensor(prompt, device=model.device) for prompt in prompts]
    ones = [torch.ones_like(row) for row in rows]
    input_ids = pad_sequence(rows, batch_first=True, padding_side="left")
    model.causal_lm.generate(
        **{"input_ids": input_ids} | model.inputs(input_ids, images),
        attention_mask=pad_sequence(ones, batch_first=True, padding_side="left"),
        max_new_tokens=max_new_tokens,
        logits_processor=[dictate],
        synced_gpus=False,  # Sharded ranks are kept in step by `in_lockstep`.
    )


def _renumbered(choose: Choose, group: Sequence[int]) -> Choose:
    if choose is likeliest:  # which needs no numbers, and is told by its identity
        return choose
    return lambda rows, logits: choose([group[row] for row in rows], logits)
