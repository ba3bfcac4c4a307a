"""The token loop that every decoder shares. A decoder only says how tokens are chosen."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import one_hot
from torch.nn.utils.rnn import pad_sequence

from cings.data.images import LazyImage
from cings.decoding.kv_cache import KvCache
from cings.models.language_model import LanguageModel

# From the numbers of the prompts that go on, and their logits [B, V], to their next tokens [B].
Choose = Callable[[list[int], Tensor], Tensor]


def likeliest(rows: list[int], logits: Tensor) -> Tensor:
    return logits.argmax(dim=-1)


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

    def step(rows: list[int], logits: Tensor) -> tuple[Tensor, list[bool]]:
        tokens, ended = choose(rows, logits), []
        for row, token in zip(rows, tokens.tolist(), strict=True):
            stops = token in model.stop_ids
            if not stops:
                answers[row].append(token)
            ended.append(stops or len(answers[row]) == max_new_tokens)
        return tokens, ended

    if prompts and model.packed:
        continuations = KvCache(model, prompts, images, max_new_tokens)
        while continuations.rows:
            continuations.advance(*step(continuations.rows, continuations.logits))
    elif prompts:
        _padded(model, prompts, max_new_tokens, images, step)
    return answers


def _padded(
    model: LanguageModel,
    prompts: Sequence[Sequence[int]],
    max_new_tokens: int,
    images: Sequence[LazyImage],
    step: Callable[[list[int], Tensor], tuple[Tensor, list[bool]]],
) -> None:
    """transformers knows each architecture's cache, so it runs the loop and takes our tokens."""
    live = list(range(len(prompts)))

    def dictate(_: Tensor, logits: Tensor) -> Tensor:
        chosen = torch.full_like(logits[:, 0], model.stop_ids[0], dtype=torch.long)
        if live:
            chosen[live], ended = step(list(live), logits[live])
            live[:] = [row for row, ends in zip(live, ended, strict=True) if not ends]
        return one_hot(chosen, logits.shape[1]).to(logits.dtype)

    rows = [torch.tensor(prompt, device=model.device) for prompt in prompts]
    ones = [torch.ones_like(row) for row in rows]
    input_ids = pad_sequence(rows, batch_first=True, padding_side="left")
    model.causal_lm.generate(
        **{"input_ids": input_ids} | model.inputs(input_ids, images),
        attention_mask=pad_sequence(ones, batch_first=True, padding_side="left"),
        max_new_tokens=max_new_tokens,
        logits_processor=[dictate],
        synced_gpus=False,  # Sharded processes are kept in step by `in_lockstep`.
    )
