"""Prepacked weights change no answer, and leave nothing behind."""

import pytest
import torch

import tiny
from cings.decoding.generator import generate
from cings.models import prepacking
from cings.models.language_model import LanguageModel
from plain import STOP_IDS, plain_answer, random_rows


@pytest.mark.skipif(not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="not x86")
@pytest.mark.parametrize("architecture", ["llama", "qwen2"])
def test_answers_are_the_plain_ones_also_after_the_weights_change(monkeypatch, architecture):
    calls, product = [], prepacking._product
    monkeypatch.setattr(prepacking, "_product", lambda *args: calls.append(1) or product(*args))
    prompts = [row.ids.tolist() for row in random_rows(*range(2, 10))]
    model, plain = LanguageModel(tiny.network(architecture), STOP_IDS), tiny.network(architecture)
    for _ in range(2):
        calls.clear()
        assert generate(model, prompts, 24) == [plain_answer(plain, one, 24) for one in prompts]
        assert calls and not any("forward" in vars(part) for part in model.modules())
        for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
            theirs.data.copy_(ours.data.add_(0.1 * torch.randn_like(ours)))
