"""Answers greedily, and records beside each answer what the model attended to and relied on."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedConfig

from cings.batches.packing import PackedBatch, TrainingRow
from cings.batches.prompts import Prompt
from cings.data.predictions import Prediction
from cings.decoding.generator import Generator
from cings.errors import CingsError, require_at_least
from cings.layout.roles import Role
from cings.models.vision.llava import VisionLanguageModel
from cings.probe.attention import AttentionTally, query_count, rounded, segments_of, visit_attention

_MAPPED_TOKENS = 40


@torch.no_grad()
def log_probabilities(
    generator: Generator, prompt: Prompt, answer: Sequence[int], pool: Sequence[Prompt]
) -> dict[str, float]:
    """Of the whole answer in nats: as `given`, and with the context `removed` or `swapped`."""
    prompts = {"given": prompt}
    if _context(prompt):
        prompts["removed"] = generator.without_context(prompt)
    if donor := _context(prompt) and _donor(prompt, pool):
        example = prompt.example.with_passages(donor.example.turns[-1].passages)
        prompts["swapped"] = generator.prompt(example.with_images_of(donor.example), donor.image)

    def of(one: Prompt) -> float:
        ids = np.append(one.tokens.ids, np.array(answer, np.int32))
        roles = np.append(one.tokens.roles, np.full(len(answer), Role.RESPONSE, np.uint8))
        row = TrainingRow("", ids, roles, np.arange(len(ids)) >= len(one.tokens.ids), one.image)
        return -float(generator.model(PackedBatch.of([row]).to(generator.model.device)).sum())

    return {name: of(one) for name, one in prompts.items()}


def _context(prompt: Prompt) -> set[object]:
    return {*prompt.example.turns[-1].passages, *prompt.example.images}


def _donor(prompt: Prompt, pool: Sequence[Prompt]) -> Prompt | None:
    """The row whose context is swapped in: half the dataset away, so of another topic."""
    start, own = (prompt.number + len(pool) // 2) % len(pool), _context(prompt)
    others = (pool[n] for n in chain(range(start, len(pool)), range(start)))
    alike = (one for one in others if bool(one.image) == bool(prompt.image))
    return next((one for one in alike if _context(one) and own.isdisjoint(_context(one))), None)


@dataclass(frozen=True)
class Probe:
    """None stands for all layers or heads. The first `maps` rows keep their weights."""

    layers: Sequence[int] | None = None
    heads: Sequence[int] | None = None
    sink_tokens: int = 1
    maps: int = 4
    causal: bool = True
    # It is among a run's settings, so that rows from before sinks were found are not continued.
    finds_sinks: bool = field(default=True, init=False)

    def __post_init__(self) -> None:
        require_at_least(0, "--model.sink_tokens", self.sink_tokens)
        require_at_least(0, "--model.maps", self.maps)

    def scope(self, config: PreTrainedConfig) -> dict[str, Any]:
        """The layers and heads that are averaged in this model, and the number of fixed sinks."""
        text = config.get_text_config()
        if not getattr(text, "num_attention_heads", None):
            raise CingsError(f"A {text.model_type} model has no attention to probe.")
        return {
            "layers": _numbers("layers", self.layers, text.num_hidden_layers),
            "heads": _numbers("heads", self.heads, text.num_attention_heads),
            "sink_tokens": self.sink_tokens,
        }

    def __call__(
        self, generator: Generator, prompts: Sequence[Prompt], pool: Sequence[Prompt]
    ) -> list[Prediction]:
        """`pool` is the whole dataset, from which contexts are swapped in."""
        scope = self.scope(generator.model.causal_lm.config)
        return [
            replace(
                generator.prediction(prompt, answer),
                task="attention",
                gold=scope,
                findings=self._findings(generator, prompt, answer, pool, scope) if answer else {},
            )
            for prompt, answer in zip(prompts, generator.in_batches(prompts), strict=True)
        ]

    def _findings(
        self,
        generator: Generator,
        prompt: Prompt,
        answer: list[int],
        pool: Sequence[Prompt],
        scope: dict[str, Any],
    ) -> dict[str, Any]:
        segments = segments_of(prompt.tokens.roles, len(answer), self.sink_tokens)
        ids, lead = prompt.tokens.ids.tolist(), query_count(prompt.tokens.roles)
        tally = AttentionTally(segments, scope["layers"], scope["heads"], lead)
        start = len(ids) - lead
        visit_attention(generator.model, ids[:start], ids[start:] + answer, prompt.image, tally.add)
        findings = tally.findings()
        if self.causal:
            findings["log_probability"] = log_probabilities(generator, prompt, answer, pool)
        if prompt.number < self.maps:
            findings["map"] = _map(generator, prompt, answer, tally.weights, tally.segments)
        return findings


def _numbers(what: str, chosen: Sequence[int] | None, count: int) -> list[int]:
    if chosen is not None and not (chosen and all(-count <= n < count for n in chosen)):
        raise CingsError(
            f"--model.{what} must list numbers from {-count} to {count - 1}, not {chosen}."
        )
    return sorted({n % count for n in chosen or range(count)})


def _map(
    generator: Generator, prompt: Prompt, answer: list[int], weights: Tensor, segments: Tensor
) -> dict[str, Any]:
    shown, start = answer[:_MAPPED_TOKENS], len(prompt.tokens.ids)
    seen = start + len(shown) - 1
    drawn: dict[str, Any] = {
        "tokens": generator.chat_tokenizer.pieces([*prompt.tokens.ids.tolist(), *shown]),
        "segments": segments[:seen].tolist(),
        "weights": rounded(weights[: len(shown), :seen]),
    }
    if prompt.image and not prompt.image.more and isinstance(generator.model, VisionLanguageModel):
        file = io.BytesIO()
        generator.model.tower.spec.as_seen(prompt.image).save(file, "JPEG")
        drawn["picture"] = base64.b64encode(file.getvalue()).decode()
        drawn["patches"] = (prompt.tokens.roles == Role.IMAGE).nonzero()[0].tolist()
    return drawn
