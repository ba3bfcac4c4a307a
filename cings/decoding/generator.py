"""What a decoder is, and all that it works with: a model, its layout, and the one token loop."""

import math
import sys
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot
from torch.nn.utils.rnn import pad_sequence

from cings.batches.prompts import Prompt, bundles, rows_on_a_cpu
from cings.data.examples import Example, Passage
from cings.data.images import LazyImage
from cings.data.predictions import Prediction
from cings.decoding.kv_cache import PREFILL_TOKENS, KvCache
from cings.errors import CingsError
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.layout.roles import Role
from cings.models.language_model import LanguageModel
from cings.models.memory import decoding_bytes, prefill_bytes

# The longer the stretch that the answer has repeated, the longer the draft that is worth a try.
_STRETCHES = (16, 8, 4, 3, 2, 1)
# While a pass has so few tokens, one more costs little beside reading the weights.
_FEW_ROWS = 4

# From the numbers of the prompts that go on, and their logits [B, V], to their next tokens [B].
Choose = Callable[[list[int], Tensor], Tensor]
_Extend = Callable[[int, Sequence[int]], bool]
# A pass for more rows than this keeps the device busy without drafts.
_MOST_ROWS_WITH_DRAFTS = 64
_PREFILL_SHARE = 0.25  # of the memory, at most


class PromptLookup:
    """Tokens are kept as characters, so that `str` does the searching."""

    def __init__(self, prompt: Sequence[int]) -> None:
        self._prompt = _as_text(prompt)

    def draft(self, answer: Sequence[int], rows: int, most: int) -> list[int]:
        """What followed the latest earlier use of the answer's last tokens."""
        text = self._prompt + _as_text(answer)
        for length in _STRETCHES[: None if rows <= _FEW_ROWS else -1]:
            if (start := text.rfind(text[-length:], 0, -1)) >= 0:
                following = text[start + length :]
                return list(map(ord, following[: min(length, most)]))
        return []


def _as_text(tokens: Sequence[int]) -> str:
    return "".join(map(chr, tokens))


def likeliest(rows: list[int], logits: Tensor) -> Tensor:
    return logits.argmax(dim=-1)


@dataclass(frozen=True)
class Generator:
    """It answers at most `batch_size` rows at once, and as many as `memory` bytes have room for."""

    model: LanguageModel
    chat_tokenizer: ChatTokenizer
    max_new_tokens: int
    prompt_limit: int
    batch_size: int | None
    memory: float = math.inf

    def prompt(self, example: Example, image: LazyImage | None = None) -> Prompt:
        (tokens,) = self.chat_tokenizer.prompts([example], self.prompt_limit)
        if tokens is None:
            raise CingsError(
                f"{example.origin}: the question is too long: "
                f"the model has room for {self.prompt_limit} tokens."
            )
        return Prompt(example, tokens, image if Role.IMAGE in tokens.roles else None)

    def without_context(self, prompt: Prompt) -> Prompt:
        """The same question, with neither its passages nor its image."""
        return self.prompt(replace(prompt.example.without_context(), image=""), prompt.image)

    def together(self, prompts: Sequence[Prompt], choose: Choose = likeliest) -> list[list[int]]:
        """Continue the prompts in one batch."""
        return self._generate(prompts, choose, len(prompts))

    def in_batches(self, prompts: Sequence[Prompt], choose: Choose = likeliest) -> list[list[int]]:
        """The same for any number of prompts. One that has to wait starts when another ends."""
        answers: dict[int, list[int]] = {}
        for group in self.groups(prompts, refilled=True):
            batch = [prompts[n] for n in group]
            slots = self._rows_at_once(max(len(one.tokens.ids) for one in batch))
            own = self._generate(batch, _renumbered(choose, group), slots)
            answers |= zip(group, own, strict=True)
        return [answers[n] for n in range(len(prompts))]

    def groups(self, prompts: Sequence[Prompt], refilled: bool) -> list[list[int]]:
        """Numbers of prompts that fit at once or, if `refilled`, that suit one KV cache in turn."""
        groups: list[list[int]] = []
        slots, longest, refills = 0, 0, False
        for number in chain(*bundles(prompts)):
            length = len(prompts[number].tokens.ids)
            # Every row of a cache has room for the longest, which would be wasted on a short one.
            is_alike = 2 * length + self.max_new_tokens > longest
            if not groups or (len(groups[-1]) >= slots and not (refills and is_alike)):
                groups.append([])
                slots, longest = self._rows_at_once(length), length
                refills = refilled and self._is_packed(length)
            groups[-1].append(number)
        return groups

    def half_the_memory(self, prompts: Sequence[Prompt]) -> float:
        """Half of what these prompts take, or 0 if they are answered one by one already."""
        longest = max((len(prompt.tokens.ids) for prompt in prompts), default=0)
        prefill = min(self._prefill_tokens(longest), len(prompts) * longest)
        rows = min(len(prompts), self._rows_at_once(longest))
        taken = rows * self._row_bytes(longest) + prefill * prefill_bytes(self.model, longest)
        return min(taken, self.memory) / 2 if rows > 1 else 0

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

    def _generate(self, prompts: Sequence[Prompt], choose: Choose, slots: int) -> list[list[int]]:
        ids = [prompt.tokens.ids.tolist() for prompt in prompts]
        images = [prompt.image for prompt in prompts if prompt.image]
        tokens = self._prefill_tokens(max(map(len, ids), default=0))
        return generate(self.model, ids, self.max_new_tokens, images, choose, slots, tokens)

    def _rows_at_once(self, longest: int) -> int:
        is_gpu = self.model.device.type == "cuda"
        usual = self.model.most_tokens // max(1, longest) if is_gpu else rows_on_a_cpu(longest)
        most = self.batch_size or usual
        room = self.memory - self._prefill_tokens(longest) * prefill_bytes(self.model, longest)
        return max(1, int(min(most, room / self._row_bytes(longest))))

    def _prefill_tokens(self, longest: int) -> int:
        room = _PREFILL_SHARE * self.memory / prefill_bytes(self.model, longest)
        return int(max(0, min(PREFILL_TOKENS, room)))

    def _row_bytes(self, longest: int) -> float:
        held = decoding_bytes(self.model, longest + self.max_new_tokens)
        if self._is_packed(longest):
            return held
        return held + longest * prefill_bytes(self.model, longest)  # All rows are read in one pass.

    def _is_packed(self, longest: int) -> bool:
        return self.model.takes_packed_path(longest + self.max_new_tokens)


@torch.no_grad()
def generate(
    model: LanguageModel,
    prompts: Sequence[Sequence[int]],
    max_new_tokens: int,
    images: Sequence[LazyImage] = (),
    choose: Choose = likeliest,
    slots: int = sys.maxsize,
    prefill_tokens: int = PREFILL_TOKENS,
) -> list[list[int]]:
    """The tokens that follow each prompt, without the stop token.

    The packed path answers `slots` prompts at once, and reads `prefill_tokens` in one pass.
    """
    answers: list[list[int]] = [[] for _ in prompts]
    lookup = lru_cache(None)(lambda row: PromptLookup(prompts[row]))

    def extend(row: int, tokens: Sequence[int]) -> bool:
        """Whether the answer goes on after these."""
        for token in tokens:
            if token in model.stop_ids:
                return False
            answers[row].append(token)
        return len(answers[row]) < max_new_tokens

    def draft(row: int, rows: int) -> list[int]:
        # Any other way of choosing is promised one set of logits for each row and step.
        if choose is not likeliest or rows > _MOST_ROWS_WITH_DRAFTS:
            return []
        return lookup(row).draft(answers[row], rows, max_new_tokens - len(answers[row]) - 1)

    with model.weights_cast_once():
        if prompts and model.takes_packed_path(max(map(len, prompts)) + max_new_tokens):
            sizes = max_new_tokens, slots, prefill_tokens
            _packed(KvCache(model, prompts, images, *sizes), choose, extend, draft)
        elif prompts:
            _padded(model, prompts, max_new_tokens, images, choose, extend)
    return answers


def _packed(
    cache: KvCache, choose: Choose, extend: _Extend, draft: Callable[[int, int], list[int]]
) -> None:
    """One pass checks a row's whole draft, of which it keeps what the model would have said."""
    drafts: dict[int, list[int]] = defaultdict(list)
    while cache.rows:
        chosen = iter(choose(cache.rows, cache.logits).tolist())
        unread, rejected = [], []
        for row in cache.rows:
            own, agreed = list(islice(chosen, len(drafts[row]) + 1)), 0
            while agreed < len(drafts[row]) and own[agreed] == drafts[row][agreed]:
                agreed += 1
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

    rows = list(map(torch.tensor, prompts))
    input_ids, is_real = (
        pad_sequence(each, batch_first=True, padding_side="left").to(model.device)
        for each in (rows, list(map(torch.ones_like, rows)))
    )
    model.causal_lm.generate(
        **{"input_ids": input_ids} | model.inputs(input_ids, images),
        attention_mask=is_real,
        max_new_tokens=max_new_tokens,
        logits_processor=[dictate],
        synced_gpus=False,  # Sharded ranks are kept in step by `in_lockstep`.
    )


def _renumbered(choose: Choose, group: Sequence[int]) -> Choose:
    if choose is likeliest:  # which needs no numbers, and is told by its identity
        return choose
    return lambda rows, logits: choose([group[row] for row in rows], logits)


@dataclass(frozen=True)
class Decoder(ABC):
    """A subclass's fields are its options."""

    def check(self, chat_tokenizer: ChatTokenizer) -> None:  # noqa: B027
        """Refuse a model that this decoder cannot serve, before its weights load."""

    @abstractmethod
    def __call__(self, generator: Generator, prompts: Sequence[Prompt]) -> list[Prediction]: ...


class Greedy(Decoder):
    """The likeliest token at every step, whatever sampling settings the model has stored."""

    def __call__(self, generator: Generator, prompts: Sequence[Prompt]) -> list[Prediction]:
        return generator.greedy(prompts)
