"""Self-RAG's short-form inference: retrieve only if need be, and let the model judge itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from math import exp
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from cings.batches.prompts import Prompt
from cings.data import reflection
from cings.data.examples import Passage
from cings.data.predictions import Prediction
from cings.decoding.generator import Decoder, Generator
from cings.errors import CingsError
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.layout.roles import Role

_WANTS_PASSAGES = {reflection.RETRIEVE: 1.0, reflection.DO_NOT_RETRIEVE: 0.0}


@dataclass
class _Candidate:
    """An answer as it was generated: per step, the token and the reflection tokens' logits."""

    prompt: Prompt
    answer: list[int] = field(default_factory=list)
    log_probabilities: list[float] = field(default_factory=list)
    reflections: list[str | None] = field(default_factory=list)
    logits: list[dict[str, float]] = field(default_factory=list)

    def expectation(self, worth: Mapping[str, float], step: int) -> float:
        """The mean worth of a group of tokens, with probabilities taken within the group."""
        shares = torch.tensor([self.logits[step][token] for token in worth]).softmax(dim=0)
        return float((shares * torch.tensor(list(worth.values()))).sum())

    def verdict(self, worth: Mapping[str, float]) -> float:
        """The same at the first of the group's tokens, or 0 if the answer has none."""
        step = next((n for n, token in enumerate(self.reflections) if token in worth), None)
        return 0.0 if step is None else self.expectation(worth, step)


@dataclass(frozen=True)
class SelfRag(Decoder):
    """Passages are used if the model's wish for them exceeds `threshold`. The rest are weights."""

    threshold: float = 0.2
    fluency: float = 1.0
    relevance: float = 1.0
    support: float = 1.0
    utility: float = 0.5

    def __post_init__(self) -> None:
        if not 0 <= self.threshold <= 1:
            raise CingsError(f"Self-RAG's threshold must be in [0, 1], not {self.threshold}.")

    def check(self, chat_tokenizer: ChatTokenizer) -> None:
        if not chat_tokenizer.reflection_ids:
            raise CingsError(
                "The self_rag decoder needs a model with reflection tokens: "
                "selfrag/selfrag_llama2_7b, or one trained with configs/text_self_rag.yaml."
            )

    def __call__(self, generator: Generator, prompts: Sequence[Prompt]) -> list[Prediction]:
        bare = [_with(generator, prompt, ()) for prompt in prompts]
        openings = _generate(replace(generator, max_new_tokens=1), bare)
        wishes = [opening.expectation(_WANTS_PASSAGES, step=0) for opening in openings]
        passages = [
            prompt.example.turns[-1].passages if wish > self.threshold or not self.threshold else ()
            for prompt, wish in zip(prompts, wishes, strict=True)
        ]
        asked = [
            [_with(generator, prompt, [one]) for one in given] or [_declining(generator, alone)]
            for prompt, alone, given in zip(prompts, bare, passages, strict=True)
        ]
        generated = iter(_generate(generator, [prompt for row in asked for prompt in row]))

        predictions = []
        for wish, given in zip(wishes, passages, strict=True):
            candidates = list(islice(generated, len(given) or 1))
            scores = [self._score(candidate) for candidate in candidates] if given else []
            number = int(np.argmax(scores)) if given else 0
            best = candidates[number]
            prediction = generator.prediction(
                best.prompt,
                best.answer,
                retrieval_probability=round(wish, 4),
                passage=number + 1 if given else None,
                passage_scores=[round(score, 4) for score in scores],
            )
            seen = [one for each in candidates for one in generator.passages_seen(each.prompt)]
            predictions.append(prediction.with_context(seen))
        return predictions

    def _score(self, candidate: _Candidate) -> float:
        return (
            self.fluency * exp(fmean(candidate.log_probabilities))
            + self.relevance * candidate.expectation(reflection.RELEVANCE, step=0)
            + self.support * candidate.verdict(reflection.SUPPORT)
            + self.utility * candidate.verdict(reflection.UTILITY)
        )


def _with(generator: Generator, prompt: Prompt, passages: Sequence[Passage]) -> Prompt:
    return generator.prompt(prompt.example.with_passages(passages))


def _declining(generator: Generator, prompt: Prompt) -> Prompt:
    token, tokens = (
        generator.chat_tokenizer.reflection_ids[reflection.DO_NOT_RETRIEVE],
        prompt.tokens,
    )
    ids, roles = np.append(tokens.ids, np.int32(token)), np.append(tokens.roles, Role.MARKER)
    return replace(prompt, tokens=tokens._replace(ids=ids, roles=roles))


def _generate(generator: Generator, prompts: Sequence[Prompt]) -> list[_Candidate]:
    candidates = [_Candidate(prompt) for prompt in prompts]
    names = {index: name for name, index in generator.chat_tokenizer.reflection_ids.items()}

    def choose(rows: list[int], logits: Tensor) -> Tensor:
        best, tokens = logits.log_softmax(dim=-1).max(dim=-1)
        steps = zip(tokens.tolist(), best.tolist(), logits[:, list(names)].tolist(), strict=True)
        for row, (token, log_probability, values) in zip(rows, steps, strict=True):
            candidates[row].log_probabilities.append(log_probability)
            candidates[row].reflections.append(names.get(token))
            candidates[row].logits.append(dict(zip(names.values(), values, strict=True)))
        return tokens

    for candidate, answer in zip(candidates, generator.in_batches(prompts, choose), strict=True):
        candidate.answer = answer
    return candidates
