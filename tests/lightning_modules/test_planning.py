"""A run is sharded if it must be, and refused before loading if nothing helps."""

import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import yaml

import tiny
from benchmarks.shapes import shaped_like
from cings.models.loading import Tuning, load_model
from cings.models.lora import Lora
from cings.models.memory import count_weights, stored_bytes
from cings.models.repository import Repository
from cings.runtime.precision import frozen_dtype
from cings_cli.stages import _Stage
from command_line import assert_same_run
from files import CONFIGS
from lightning_modules import TextModule, VlmModule


def room(gigabytes):
    return "--trainer.device_memory_gb", gigabytes


@pytest.fixture
def llama(tmp_path):
    """Llama 3.1 8B without its weights."""
    tiny.tokenizer("llama3").save_pretrained(tmp_path / "llama")
    shaped_like("Llama 3.1 8B", dtype="bfloat16").save_pretrained(tmp_path / "llama")
    return tmp_path / "llama"


@pytest.fixture
def gpus(monkeypatch):
    """Makes Lightning and us see so many GPUs of 80 GiB, which is enough to build a Trainer."""

    def fake(count, capability=(9, 0)):
        for name, value in {
            "is_available": True,
            "device_count": count,
            "is_bf16_supported": True,
            "get_device_capability": capability,
            "get_arch_list": ["sm_75", "sm_90a", "sm_120", "compute_120"],
            "get_device_properties": SimpleNamespace(total_memory=80 * 2**30),
        }.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, value=value, **__: value)
        monkeypatch.setattr("lightning_modules.trainer.default_device_type", lambda: "cuda")
        monkeypatch.setattr("os.environ", os.environ.copy() | {"SLURM_MEM_PER_NODE": "1000000"})

    return fake


def planned(config, model, *options, command="fit"):
    arguments = ["--config", CONFIGS / f"{config}.yaml", "--model.pretrained", model, *options]
    return _Stage(command, "", list(map(str, arguments))).trainer


RANDOM_TOWER = ("--model.vision_weights", "random")


@pytest.mark.parametrize(
    ("config", "count", "options", "shards"),
    [
        ("text_cings", 4, (), 4),
        ("text_cings", 8, (), 8),
        ("text_cings", 8, ("--config", CONFIGS / "lora.yaml"), None),
        ("text_cings", 8, room("inf"), None),
        ("vlm_pretrain", 8, RANDOM_TOWER, None),
        ("vlm_finetune", 8, RANDOM_TOWER, 8),
    ],
)
def test_the_papers_model_is_sharded_where_it_must_be(llama, gpus, config, count, options, shards):
    gpus(count)
    trainer = planned(config, llama, *options)
    assert (trainer.world_size, trainer.precision) == (count, "bf16-mixed")
    assert getattr(trainer.strategy, "shards", None) == shards


def test_it_is_sharded_if_the_host_cannot_hold_a_copy_for_each_gpu(llama, gpus):
    gpus(8)
    os.environ["SLURM_MEM_PER_NODE"] = "100000"
    assert planned("vlm_pretrain", llama, *RANDOM_TOWER).strategy.shards == 8


def test_answering_is_sharded_only_if_the_weights_do_not_fit(llama, gpus):
    gpus(2)
    assert not hasattr(planned("text_eval", llama, command="test").strategy, "shards")
    assert planned("text_eval", llama, *room(15), command="test").strategy.shards == 2


def test_on_one_gpu_it_is_refused_with_options_that_are_then_accepted(cings, llama, gpus):
    gpus(1)
    config = ("--config", CONFIGS / "text_cings.yaml", "--model.pretrained", llama)
    error = cings("fit", *config, refused=True).err
    more, offloading, lora = re.findall(r"\n  (--.*?), (.*)", error)
    assert "fsdp" in more[0] and more[1] == "on 4 devices"
    assert "cpu_offload true" in offloading[0] and "lora.yaml" in lora[0]
    for options, _ in (offloading, lora):
        planned("text_cings", llama, *options.replace("configs/", f"{CONFIGS}/").split())
    assert not Path("runs").exists()


def test_a_gpu_that_torch_was_not_built_for_is_named(cings, gpus):
    gpus(1, capability=(7, 0))
    error = cings.fit("run", "--trainer.accelerator", "cuda", refused=True).err
    assert "no kernels for a GPU of compute capability 7.0" in error


def test_what_it_does_by_itself_changes_no_result(cings):
    wide = ("--model.pretrained", tiny.save_model(Path("deep"), num_hidden_layers=8))
    cings.fit("plain", *wide)
    printed = cings.fit("run", *wide, *room(0.0024), devices=2).err
    assert "so it is sharded over 2 devices" in printed
    assert "so it recomputes its activations" in printed
    assert_same_run("run", "plain")


def test_a_micro_batch_that_is_too_large_is_refused_before_loading(cings, monkeypatch):
    whole = ("--data.global_batch_size", 5, "--trainer.strategy", "auto", *room(0.0015))
    with monkeypatch.context() as patch:
        patch.delattr(Repository, "load_weights")
        error = cings.fit("run", *whole, refused=True).err
    assert not Path("run/config.yaml").exists()
    (remedy,) = re.findall(r"--data.micro_batch_tokens \d+", error)
    cings.fit("run", *whole, *remedy.split())


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("rank", [0, 2])
@pytest.mark.parametrize("kind", ["text", "vlm"])
def test_an_outline_is_as_large_as_the_model(trained, stage_two, kind, rank, precision):
    module = (
        TextModule(str(trained), lora_rank=rank)
        if kind == "text"
        else VlmModule(str(stage_two.model), lora_rank=rank)
    )
    outline = module.outline(precision, fitting=True)
    tuning = Tuning(Lora(rank, 32, 0.05, None) if rank else None)
    real = load_model(
        module.source, module.source.chat_tokenizer(), frozen_dtype(precision), tuning=tuning
    )
    # Only the rows of a template's new tokens are left out.
    assert stored_bytes(outline) == pytest.approx(stored_bytes(real), rel=0.02)
    assert count_weights(outline, True) == pytest.approx(count_weights(real, True), abs=200)
    assert {w.dtype for w in real.parameters() if w.requires_grad} == {torch.float32}
    if kind == "text" and rank and precision == "16-mixed":
        assert {w.dtype for w in real.parameters() if not w.requires_grad} == {torch.float16}


@pytest.mark.parametrize("config", ["text_cings", "text_standard", "text_context_supervised"])
def test_the_papers_backbone_gets_its_authors_layout_and_no_other_does(cings, config):
    def layout(*options):
        arguments = ["--config", CONFIGS / f"{config}.yaml", *options]
        data = _Unbuilt("fit", "", list(map(str, arguments))).config.data
        return data.chat_template, data.system

    authors = yaml.safe_load((CONFIGS / "models/llama3_1_8b.yaml").read_text())["data"]
    assert layout() == (authors["chat_template"], authors["system"])
    assert layout("--data.system", "Mine") == (authors["chat_template"], "Mine")
    assert layout("--data.chat_template", "plain") == ("plain", None)
    assert layout("--model.pretrained", cings.model) == (None, None)


class _Unbuilt(_Stage):
    def instantiate_trainer(self, **_):
        return None
