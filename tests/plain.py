"""transformers' own forward pass and generation, one row at a time, to check ours against."""

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from cings.batches.packing import PackedBatch, TrainingRow

STOP_IDS = [1, 7, 9, 23]


def random_rows(*lengths):
    random = np.random.default_rng(0)
    return [
        TrainingRow(
            str(n),
            random.integers(2, 64, n, dtype=np.int32),
            np.zeros(n, np.uint8),
            random.random(n) < 0.6,
        )
        for n in lengths
    ]


def related_prompts(random, count, length=12):
    """Each branches off an earlier one, so some are equal, and some begin others."""
    prompts = [random.integers(4, 64, length).tolist()]
    while len(prompts) < count:
        parent = prompts[random.integers(len(prompts))]
        start = parent[: random.integers(1, len(parent) + length // 3)]
        prompts.append(start + random.integers(4, 64, random.integers(length // 4)).tolist())
    return prompts


def related_rows(seed, count, length=12):
    """Some have loss on what they share with others."""
    random = np.random.default_rng(seed)
    rows = (np.array(ids, np.int32) for ids in related_prompts(random, count, length))
    return [
        TrainingRow("", ids, np.zeros(len(ids), np.uint8), random.random(len(ids)) < 0.6)
        for ids in rows
    ]


def whole_rows(*lengths):
    """The places of the tokens of rows that share none."""
    return np.split(np.arange(sum(lengths)), np.cumsum(lengths[:-1], dtype=int))


def plain_losses(network, rows):
    losses = []
    for row in rows:
        ids = torch.tensor(row.ids, device=network.device).long()
        each = cross_entropy(network(ids[None]).logits[0, :-1].float(), ids[1:], reduction="none")
        losses.append(each[torch.tensor(row.loss_mask[1:])])
    return torch.cat(losses)


def plain_answer(network, prompt, max_new_tokens):
    ids = list(prompt)
    while len(ids) < len(prompt) + max_new_tokens:
        token = int(network(torch.tensor([ids], device=network.device)).logits[0, -1].argmax())
        if token in STOP_IDS:
            break
        ids.append(token)
    return ids[len(prompt) :]


def gradient(network, losses):
    parts = torch.autograd.grad(losses.mean(), [w for w in network.parameters() if w.requires_grad])
    return torch.cat([part.flatten() for part in parts])


def assert_same_training(model, reference, rows):
    losses = model(PackedBatch.of(rows).to(model.device))
    expected = plain_losses(reference, rows)
    torch.testing.assert_close(losses, expected, rtol=1e-4, atol=1e-5)
    found, wanted = gradient(model, losses), gradient(reference, expected)
    assert (found - wanted).norm() < 1e-4 * wanted.norm()
