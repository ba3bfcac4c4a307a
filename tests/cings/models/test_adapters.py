"""Adapters that were made elsewhere, and what exports keep of their base."""

import json
import shutil
from pathlib import Path

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import tiny
from cings.batches.packing import PackedBatch
from cings.models.language_model import LanguageModel
from cings.models.loading import TrainableSpec, load_model, trained_weights
from cings.models.lora import Lora
from cings.models.source import ModelSource
from cings.models.vision.source import VlmSource
from plain import STOP_IDS, plain_losses, random_rows

LORA = {"r": 2, "target_modules": ["q_proj", "up_proj"], "task_type": "CAUSAL_LM"}


def save_adapter(base, config, added=()):
    network, tokenizer = (
        one.from_pretrained(base) for one in (AutoModelForCausalLM, AutoTokenizer)
    )
    if tokenizer.add_tokens(list(added)):
        network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        tokenizer.save_pretrained("adapter")
    adapted = peft.get_peft_model(network, config)
    for weight in filter(lambda weight: weight.requires_grad, adapted.parameters()):
        weight.detach().add_(0.2 * torch.randn_like(weight))
    adapted.save_pretrained("adapter")
    return "adapter"


@pytest.mark.parametrize(
    ("config", "added"),
    [
        (peft.LoraConfig(**LORA, use_dora=True), ()),
        (peft.LoraConfig(**LORA, modules_to_save=["lm_head", "norm"]), ()),
        (peft.LoraConfig(**LORA | {"task_type": None}), ["<a>", "<b>"]),
        (peft.IA3Config(task_type="CAUSAL_LM"), ()),
    ],
    ids=["dora", "whole_modules", "new_tokens", "ia3"],
)
def test_an_adapter_gives_what_it_does_in_peft(cings, base_model, config, added):
    folder, rows = save_adapter(base_model, config, added), random_rows(9, 5)
    loader = peft.AutoPeftModelForCausalLM if config.task_type else peft.AutoPeftModel
    expected = plain_losses(loader.from_pretrained(folder), rows)
    cings("export", "--model", folder, "--out=merged")
    for source in map(ModelSource, (folder, "merged")):
        model = load_model(source, source.chat_tokenizer(), torch.float32)
        torch.testing.assert_close(model(PackedBatch.of(rows)), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        lambda weights: {f"other.{name}": weight for name, weight in weights.items()},
        lambda weights: dict(list(weights.items())[1:]),
        lambda weights: weights | {n.replace(".0.", ".9."): w.clone() for n, w in weights.items()},
        lambda weights: {name: weight[1:, 1:].clone() for name, weight in weights.items()},
    ],
    ids=["renamed", "lacking", "deeper", "narrower"],
)
def test_weights_that_do_not_fit_are_refused(cings, base_model, change):
    file = Path(save_adapter(base_model, peft.LoraConfig(**LORA)), "adapter_model.safetensors")
    save_file(change(load_file(file)), file)
    assert "not fit" in cings.test("run", "--model.pretrained=adapter", refused=True).err
    assert "not fit" in cings("export", "--model=adapter", "--out=merged", refused=True).err
    assert not Path("merged").exists()


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"num_virtual_tokens": 4}, "has num_virtual_tokens"),
        ({"task_type": "SEQ_CLS"}, "not for writing text"),
        ({"revision": "v2"}, "revision v2"),
        ({"base_model_name_or_path": None}, "names no base model"),
    ],
)
def test_an_adapter_that_would_run_otherwise_than_in_peft_is_refused(
    cings, base_model, setting, cause
):
    file = Path(save_adapter(base_model, peft.LoraConfig(**LORA)), "adapter_config.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | setting))
    assert cause in cings.test("run", "--model.pretrained=adapter", refused=True).err


def test_an_export_keeps_the_vocabulary_that_converters_read(cings, base_model):
    Path(shutil.copytree(base_model, "base"), "tokenizer.model").write_text("pieces")
    cings.fit("run", "--model.pretrained=base", "--model.lora_rank=2")
    cings("export", "--model=run/export", "--out=merged")
    assert Path("merged/tokenizer.model").read_text() == "pieces"


@pytest.mark.parametrize("architecture", ["llama", "gemma", "phi"])
def test_trained_tokens_give_what_they_do_in_peft_and_copy_no_table(architecture, monkeypatch):
    adapted = Lora(2, 2, 0.0, None).attach(tiny.network(architecture), list(range(2, 64, 3)))
    trained = [weight for name, weight in adapted.named_parameters() if "tokens_delta" in name]
    for weight in trained:
        weight.detach().normal_()
    rows = random_rows(9, 5)
    with monkeypatch.context() as patched:
        patched.delattr("peft.tuners.trainable_tokens.TrainableTokensLayer.get_merged_weights")
        ours = LanguageModel(adapted, STOP_IDS, packed=False)(PackedBatch.of(rows))
    for layer in adapted.modules():
        vars(layer).pop("forward", None)
    own = plain_losses(adapted, rows)
    found, wanted = (
        (losses, *torch.autograd.grad(losses.sum(), trained)) for losses in (ours, own)
    )
    torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("architecture", ["qwen3_moe", "phimoe"])
def test_lora_leaves_out_routers_and_stacked_experts(architecture):
    adapted = Lora(2, 2, 0.05, None).attach(tiny.network(architecture), ())
    trained = [name for name, weight in adapted.named_parameters() if weight.requires_grad]
    assert len(trained) == 16 and all(".self_attn." in name for name in trained)
    assert plain_losses(adapted, random_rows(9)).isfinite().all()


@pytest.mark.parametrize("kind", ["lora", "projector"])
def test_new_weights_are_drawn_on_the_host_whatever_the_default_device(stage_one, kind):
    """Lightning makes a GPU the default while a model loads, and its generator draws others."""
    name = str(stage_one.model)
    source = (
        ModelSource(name) if kind == "lora" else VlmSource(name, vision_tower=str(stage_one.tower))
    )
    tuning = (
        TrainableSpec(Lora(2, 2, 0.0, None))
        if kind == "lora"
        else TrainableSpec(freezes_language_model=True)
    )
    drawn = []
    for device in ("cpu", "meta"):
        torch.manual_seed(0)
        with torch.device(device):
            model = load_model(source, source.chat_tokenizer(), torch.float32, tuning=tuning)
        drawn.append(trained_weights(model))
    assert drawn[0]
    torch.testing.assert_close(*drawn, rtol=0, atol=0)
