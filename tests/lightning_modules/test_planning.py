"""A run is sharded if it must be, and refused before loading if nothing helps."""

import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.distributed.fsdp._fully_shard import _fsdp_param_group

import tiny
from benchmarks.shapes import shaped_like
from cings.batches.steps import EpochSummary
from cings.models.loading import TrainableSpec, load_model
from cings.models.lora import Lora
from cings.models.memory import count_weights, stored_bytes
from cings.models.repository import Repository
from cings.runtime.devices import frozen_dtype
from cings.runtime.distributed import Rank
from cings_cli.stages import _Stage
from command_line import assert_same_run, curves
from files import CONFIGS
from lightning_modules import TextModule, VlmModule, planning
from lightning_modules.planning import plan_training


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
    """Makes Lightning and us see so many GPUs, which is enough to build a Trainer."""

    def fake(count, capability=(9, 0), gibibytes=80, free_share=0.99):
        size = gibibytes * 2**30
        for name, value in {
            "is_available": True,
            "device_count": count,
            "is_bf16_supported": True,
            "get_device_capability": capability,
            "get_arch_list": ["sm_75", "sm_90a", "sm_120", "compute_120"],
            "get_device_properties": SimpleNamespace(total_memory=size),
            "mem_get_info": (free_share * size, size),
            "memory_reserved": 0,
            "memory_allocated": 0,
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


# About the paper's rows: Self-RAG's, and LLaVA's conversations on each of eight GPUs.
TEXT = EpochSummary(87_000, 680, 44_000_000, 14_000_000, 70_000, 2048, "")
CONVERSATIONS = EpochSummary(158_000, 4938, 87_000_000, 35_000_000, 4600, 2048, "")
LORA = ("--config", CONFIGS / "lora.yaml")


@pytest.fixture
def plan(tmp_path, monkeypatch):
    """That of the first rank, for a model of a real size without its weights."""
    monkeypatch.setattr(Rank, "largest", lambda rank, own: own)
    monkeypatch.setattr("cings.models.blocks._has_compiler", lambda device: True)

    def made(shape, *options, config="text_cings", epoch=TEXT):
        tiny.tokenizer("llama3").save_pretrained(tmp_path / "model")
        shaped_like(shape, dtype="bfloat16").save_pretrained(tmp_path / "model")
        arguments = [
            "--config",
            CONFIGS / f"{config}.yaml",
            "--model.pretrained",
            "model",
            *options,
        ]
        stage = _Stage("fit", "", list(map(str, arguments)))
        return plan_training(stage.trainer, stage.model, epoch, stage.datamodule.chosen_tokens)

    return made


@pytest.mark.parametrize(
    ("gibibytes", "shape", "options", "least", "recomputed"),
    [
        (80, "Llama 3.2 1B", (), 16_384, False),
        (80, "Llama 3.1 8B", LORA, 4096, False),
        (24, "Llama 3.2 1B", LORA, 4096, False),
        (24, "Llama 3.1 8B", LORA, 2048, True),
        (16, "Llama 3.2 1B", LORA, 3072, False),
        (16, "SmolLM2 135M", (), 8192, False),
    ],
)
def test_a_micro_batch_is_as_large_as_the_gpu_allows(
    gpus, plan, gibibytes, shape, options, least, recomputed
):
    gpus(1, gibibytes=gibibytes)
    made = plan(shape, *options)
    assert made.work.tokens == made.micro_batch_tokens >= least
    assert made.work.recomputed == recomputed and made.compiled
    assert 0.8 < made.budget.estimate(made.work).total / (gibibytes * 2**30) < 0.9


def test_memory_that_other_programs_hold_is_not_counted_on(gpus, plan):
    gpus(1, free_share=0.5)
    assert 2048 < plan("Llama 3.2 1B").micro_batch_tokens < 8192


def test_what_the_user_chooses_wins(gpus, plan):
    gpus(1)
    chosen = ("--data.micro_batch_tokens=3000", "--model.activation_checkpointing=true")
    made = plan("Llama 3.2 1B", *chosen, "--model.compile=false")
    assert (made.micro_batch_tokens, made.work.recomputed, made.compiled) == (3000, True, False)
    assert plan("Llama 3.2 1B", "--data.micro_batch_tokens=60000").work.recomputed
    gpus(1, gibibytes=24)
    assert not plan("Llama 3.1 8B", *LORA, "--model.activation_checkpointing=false").work.recomputed


def test_a_short_run_and_a_quantised_one_are_not_compiled(gpus, plan):
    gpus(1)
    assert not plan("Llama 3.2 1B", "--trainer.max_steps=20").compiled
    assert not plan("Llama 3.2 1B", *LORA, "--model.quantization=nf4").compiled


def test_on_eight_gpus_the_papers_vlm_is_gathered_once_a_step(gpus, plan):
    gpus(8)
    made = plan("Llama 3.1 8B", *RANDOM_TOWER, config="vlm_finetune", epoch=CONVERSATIONS)
    assert made.work.shards == 8 and made.work.keeps_copies and not made.work.recomputed


def count_gathers(rank):
    gather = _fsdp_param_group.foreach_all_gather

    def counted(*args, **kwargs):
        print("gathered", rank)
        return gather(*args, **kwargs)

    _fsdp_param_group.foreach_all_gather = counted


def test_then_each_block_is_gathered_once_for_all_of_a_steps_micro_batches(cings):
    steps = ("--data.global_batch_size", 4, "--data.validation_size", 1, "--trainer.max_epochs", 2)
    sharded = ("--trainer.strategy=fsdp", "--data.micro_batch_tokens=1", *room(1))
    cings.fit("plain", *steps)
    done = cings.fit("run", *steps, *sharded, devices=2, prepare=count_gathers)
    assert "weights gathered once a step" in done.err
    # Two blocks and the rest, in two steps and two validations.
    assert done.err.count("gathered 0") == 3 * 4
    assert_same_run("run", "plain")
    assert curves("run")["val/loss"] == pytest.approx(curves("plain")["val/loss"], rel=1e-4)


def less_memory_on_the_second(rank):
    planning.device_memory = lambda *_: (1, 0.0023)[rank] * 1e9


def test_all_ranks_go_by_the_one_with_least_room(cings):
    rows = ("--data.global_batch_size", 5, "--trainer.strategy=fsdp")
    cings.fit("plain", *rows[:2])
    printed = cings.fit("run", *rows, devices=2, prepare=less_memory_on_the_second).err
    assert int(re.findall(r"up to ([\d,]+) tokens each", printed)[0].replace(",", "")) < 2048
    assert_same_run("run", "plain")


def test_a_run_resumes_on_a_device_of_another_size(cings):
    steps = ("--data.global_batch_size", 5, "--trainer.max_epochs", 4)
    cings.fit("plain", *steps)
    first = cings.fit("run", *steps, "--trainer.max_steps", 2, *room(80)).err
    second = cings.fit("run", *steps, "--ckpt_path", "last", *room(0.0015)).err
    assert "up to 131,072 tokens each, activations kept" in first
    assert int(re.findall(r"up to (\d+) tokens each", second)[0]) < 100
    assert_same_run("run", "plain")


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
    whole = ("--data.global_batch_size", 5, "--data.micro_batch_tokens", 2048, *room(0.0015))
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
    outline = module.meta_model(precision, fitting=True)
    tuning = TrainableSpec(Lora(rank, 32, 0.05, None) if rank else None)
    real = load_model(
        module.source, module.source.chat_tokenizer(), frozen_dtype(precision), tuning=tuning
    )
    # Only the rows of a template's new tokens are left out.
    assert stored_bytes(outline) == pytest.approx(stored_bytes(real), rel=0.02)
    assert count_weights(outline, True) == pytest.approx(count_weights(real, True), abs=200)
    assert {w.dtype for w in real.parameters() if w.requires_grad} == {torch.float32}
    if kind == "text" and rank and precision == "16-mixed":
        assert {w.dtype for w in real.parameters() if not w.requires_grad} == {torch.float16}
