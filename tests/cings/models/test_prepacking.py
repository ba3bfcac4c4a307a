"""Prepacked weights change no answer, and leave nothing behind."""

import pytest
import torch

import tiny
from cings import Answerer
from cings.decoding.generator import generate
from cings.models import prepacking
from cings.models.language_model import LanguageModel
from cings.runtime.devices import has_native_bf16
from datamodules import TextDataModule
from lightning_modules import TextModule, Trainer
from plain import STOP_IDS, plain_answer, random_rows

pytestmark = pytest.mark.skipif(
    not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="not x86"
)


def calls_of(name, monkeypatch):
    calls, function = [], getattr(prepacking, name)
    monkeypatch.setattr(prepacking, name, lambda *args: calls.append(1) or function(*args))
    return calls


def pack_after(passes, monkeypatch):
    by_dtype = dict.fromkeys((torch.float32, torch.bfloat16), passes)
    monkeypatch.setattr(prepacking, "_PASSES_BEFORE_PACKING", by_dtype)


@pytest.mark.parametrize("architecture", ["llama", "qwen2"])
def test_answers_are_the_plain_ones_also_after_the_weights_change(monkeypatch, architecture):
    calls = calls_of("_product", monkeypatch)
    prompts = [row.ids.tolist() for row in random_rows(*range(2, 10))]
    model, plain = LanguageModel(tiny.network(architecture), STOP_IDS), tiny.network(architecture)
    for _ in range(2):
        calls.clear()
        assert generate(model, prompts, 24) == [plain_answer(plain, one, 24) for one in prompts]
        assert calls and not any("forward" in vars(part) for part in model.modules())
        for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
            theirs.data.copy_(ours.data.add_(0.1 * torch.randn_like(ours)))


@pytest.mark.skipif(not has_native_bf16("cpu"), reason="no bf16")
@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("architecture", ["llama", "phi"])
def test_answers_in_bf16_are_those_of_unpacked_weights(monkeypatch, architecture, stored):
    calls, answers = calls_of("_product", monkeypatch), []
    prompts = [row.ids.tolist() for row in random_rows(*range(2, 10))]
    model = LanguageModel(tiny.network(architecture).to(stored), STOP_IDS)
    for passes in (None, 1):
        assert not calls
        pack_after(passes, monkeypatch)
        with torch.autocast("cpu", torch.bfloat16):
            answers.append(generate(model, prompts, 24))
    assert calls and answers[0] == answers[1]


def test_an_answerer_packs_once_for_all_its_questions(base_model, monkeypatch):
    packings = calls_of("_suitable", monkeypatch)
    pack_after(1, monkeypatch)
    answerer = Answerer(base_model, device="cpu")
    assert answerer.ask("Who?", max_new_tokens=5) == answerer.ask("Who?", max_new_tokens=5)
    assert len(packings) == 1


def test_each_run_packs_once_and_sees_weights_that_were_edited(base_model, facts, monkeypatch):
    packings = calls_of("_suitable", monkeypatch)
    module, data = (
        TextModule(base_model, max_new_tokens=5),
        TextDataModule(facts, eval_batch_size=1),
    )

    def answers(folder):
        batches = Trainer(accelerator="cpu", default_root_dir=folder).predict(module, data)
        return [row.prediction for batch in batches for row in batch]

    pack_after(1, monkeypatch)
    before = answers("before")
    module.language_model.causal_lm.lm_head.weight.data.neg_()
    after = answers("after")
    pack_after(None, monkeypatch)
    assert len(packings) == 2 and before != after == answers("unpacked")
