"""The causal measure: how far an answer's log-probability falls without its context."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch

from cings.batches.packing import PackedBatch, TrainingRow
from cings.batches.prompts import Prompt
from cings.decoding.generator import Generator
from cings.layout.roles import Role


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
    """A row from half the dataset away, since neighbours often share a topic."""
    start, own = (prompt.number + len(pool) // 2) % len(pool), _context(prompt)
    others = (pool[n] for n in chain(range(start, len(pool)), range(start)))
    alike = (one for one in others if bool(one.image) == bool(prompt.image))
    return next((one for one in alike if _context(one) and own.isdisjoint(_context(one))), None)
