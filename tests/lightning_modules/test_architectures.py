"""Today's architectures from start to end. The manual's table of them is made here."""

import re
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file

import tiny
import tiny_vlms
from cings import Answerer
from cings.models.architecture import has_router_loss
from cings.models.loading import load_meta_model
from cings.models.source import ModelSource
from command_line import assert_same_run, curves, run_card, stored_weights
from datamodules import TextDataModule
from files import CONFIGS, FACTS, REPOSITORY, write_rows
from lightning_modules import TextModule

LONGROPE = {"rope_type": "longrope", "rope_theta": 1e4, "partial_rotary_factor": 0.75}
LONGROPE |= {"short_factor": [1.0] * 3, "long_factor": [4.0] * 3}
MODELS = {
    "Gemma 2": ("gemma2", {"head_dim": 8}),
    "Gemma 3": ("gemma3", None),
    "gpt-oss": ("gpt_oss", {}),
    "Mistral 3": ("mistral3", None),
    "Mixtral": ("mixtral", {}),
    "OLMo 3": ("olmo3", {}),
    "Phi-4-mini": ("phi3", {"rope_parameters": LONGROPE, "original_max_position_embeddings": 256}),
    "Qwen3-MoE": ("qwen3_moe", {}),
    "Qwen3.5": ("qwen3_5", None),
}
LORA = ("--config", CONFIGS / "lora.yaml")
STEADY = ("--model.schedule=constant", "--data.global_batch_size=4")


def saved(name):
    architecture, settings = MODELS[name]
    if settings is None:
        return tiny_vlms.save_vlm(architecture, architecture)
    return tiny.save_model(Path(architecture), architecture=architecture, **settings)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("method", [(), LORA], ids=["full", "lora"])
def test_it_trains_on_one_rank_and_two_resumes_exports_and_answers(cings, name, method):
    options = ("--model.pretrained", saved(name), *method, *STEADY)
    cings.fit("run", *options)
    assert not any("vision" in weight for weight in stored_weights("run"))
    cings.fit("run", *options, "--trainer.max_epochs=2", "--ckpt_path=last")

    # In the second step, one rank has no row. Dropout's random numbers differ by rank.
    quiet = (*options, "--model.lora_dropout=0")
    divided = ("--trainer.strategy", "fsdp" if method else "ddp", "--data.micro_batch_tokens=1")
    cings.fit("alone", *quiet)
    cings.fit("shared", *quiet, *divided, "--model.activation_checkpointing=true", devices=2)
    for tag in ("train/loss", "train/grad_norm"):
        assert curves("shared")[tag] == pytest.approx(curves("alone")[tag], rel=1e-3)

    cings("export", "--model=run/export", "--out=merged")
    for export in ("run/export", "merged"):
        card = run_card(export)
        asked = card["messages"][0]["content"], card["documents"]
        ours = Answerer(export, precision="32").ask(*asked, max_new_tokens=64)
        assert ours == card["answer"].strip()
    if name in ("Gemma 3", "Mistral 3"):
        assert transformers.AutoProcessor.from_pretrained("merged").image_processor


def test_the_manual_lists_them():
    def row(name):
        model = load_meta_model(ModelSource(str(saved(name))), torch.float32)
        is_whole = model.decoder is not model.causal_lm.base_model
        tower = "" if MODELS[name][1] is not None else "kept, frozen" if is_whole else "left out"
        router = "yes" * has_router_loss(model.decoder)
        cells = name, f"`{MODELS[name][0]}`", "packed" if model.packed else "padded", router, tower
        return re.sub(" +", " ", f"| {' | '.join(cells)} |\n")

    assert "".join(map(row, MODELS)) in (REPOSITORY / "docs/reference/models.md").read_text()


@pytest.mark.parametrize("path", ["true", "false"], ids=["packed", "padded"])
def test_a_routers_loss_is_that_of_transformers_for_each_row(cings, facts, path):
    folder = tiny.save_model(Path("model"), architecture="mixtral", router_aux_loss_coef=0.5)
    options = ("--model.pretrained", folder, "--data.global_batch_size=5", "--model.packed", path)
    cings.fit("run", *options)
    data = TextDataModule(str(facts)).connect(folder)
    data.setup("fit")
    rows = [torch.tensor(tokens.ids).long()[None] for _, (tokens,) in data.tokenised]
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    total = sum(network(ids, output_router_logits=True).aux_loss * ids.numel() for ids in rows)
    expected = 0.5 * total.item() / sum(ids.numel() for ids in rows)
    assert curves("run")["train/router_loss"] == pytest.approx([expected], rel=1e-4)

    cings.fit("without", *options, "--model.router_aux_loss_coef=0")
    assert curves("without")["train/loss"] == pytest.approx(curves("run")["train/loss"])
    assert curves("without")["train/grad_norm"] != pytest.approx(curves("run")["train/grad_norm"])
    assert "has no router" in cings.fit("dense", "--model.router_aux_loss_coef=1", refused=True).err


def test_experts_can_be_sharded_and_run_in_bf16(cings):
    options = ("--model.pretrained", saved("Qwen3-MoE"), *STEADY)
    cings.fit("alone", *options)
    cings.fit("shared", *options, "--trainer.strategy=fsdp", devices=2)
    assert_same_run("shared", "alone")
    for name, method in (("full", ()), ("lora", LORA)):
        cings.fit(name, *options, *method, "--trainer.precision=bf16-mixed")
        first = curves(name)["train/loss"][0]
        assert first == pytest.approx(curves("alone")["train/loss"][0], rel=0.05)


def test_padding_counts_towards_a_micro_batch():
    rows = [FACTS[0] | {"context": "Zed. " * 40}, *(FACTS[1] | {"id": n} for n in range(20))]
    data = TextDataModule(str(write_rows("rows.jsonl", rows)), micro_batch_tokens=300)
    TextModule(str(saved("Qwen3.5"))).connect(data)
    data.setup("fit")
    (step,) = data.train_dataloader()
    assert sum(len(batch.lengths) for batch in step.micro_batches) == 21
    assert all(len(batch.lengths) * max(batch.lengths) <= 300 for batch in step.micro_batches)


@pytest.mark.parametrize("method", [(), LORA], ids=["full", "lora"])
def test_a_checkpoint_that_counts_the_tower_as_trained_opens(cings, monkeypatch, method):
    options = ("--model.pretrained", saved("Gemma 3"), *method, *STEADY)
    with monkeypatch.context() as released:
        released.setattr("cings.models.loading.freeze_all_but_text", lambda network: network)
        released.setattr("cings.models.lora._all_but_text", lambda network: None)
        cings.fit("run", *options)
    assert any("vision_tower" in name for name in stored_weights("run"))
    cings("export", "--model=run/checkpoints/last.ckpt", "--out=whole")
    cings("export", "--model=run/export", "--out=converted")
    torch.testing.assert_close(
        *(load_file(f"{o}/model.safetensors") for o in ("whole", "converted"))
    )
    cings.fit("run", *options, "--trainer.max_epochs=2", "--ckpt_path=last")
    assert len(curves("run")["train/loss"]) == 4
