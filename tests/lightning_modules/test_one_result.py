"""However many ranks train or answer, and however they share the model, the result is one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import tiny
from command_line import assert_same_run, curves
from files import FACTS, REPOSITORY, read_rows, write_rows
from processes import SLURM, free_port

FSDP = ("--trainer.strategy", "fsdp")
LORA = ("--model.lora_rank", 3, "--model.lora_dropout", 0)  # 3 rows do not divide by 2
# Steps of 5 rows and 1: in the second, all ranks but one have nothing to learn from.
UNEVEN = ("--data.global_batch_size", 5, "--trainer.max_epochs", 2)
CLIPPED = ("--trainer.gradient_clip_val", 0.1)
ROW_BY_ROW = ("--data.micro_batch_tokens", 1)
RECOMPUTED = ("--model.activation_checkpointing", "true")
PADDED = ("--model.packed", "false")


@pytest.mark.parametrize(
    ("method", "options", "shape"),
    [
        pytest.param((), ROW_BY_ROW, {"devices": 2}, id="ddp"),
        pytest.param(LORA, ROW_BY_ROW, {"devices": 2}, id="ddp_lora"),
        pytest.param((), (*FSDP, *PADDED, *RECOMPUTED), {"devices": 2}, id="fsdp_padded"),
        pytest.param(LORA, (*FSDP, *ROW_BY_ROW, *RECOMPUTED), {"devices": 3}, id="fsdp_uneven"),
        pytest.param(LORA, (*FSDP, "--trainer.cpu_offload", "true"), {"nodes": 2}, id="two_nodes"),
        pytest.param(
            (),
            (*FSDP, "--trainer.hybrid_sharding", "true", *ROW_BY_ROW),
            {"nodes": 2, "devices": 2},
            id="hybrid",
        ),
    ],
)
def test_text_training(cings, method, options, shape):
    rows = write_rows("rows.jsonl", [*FACTS, FACTS[2] | {"id": "f", "question": "When?"}])
    common = ("--data.path", rows, *UNEVEN, *CLIPPED, *method)
    cings.fit("alone", *common)
    cings.fit("shared", *common, *options, **shape)
    assert min(curves("alone")["train/grad_norm"]) > 0.1
    assert_same_run("shared", "alone")


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [("qwen2", {"tie_word_embeddings": True}), ("gpt2", {})],
)
def test_other_architectures_and_tied_embeddings(cings, architecture, settings):
    quiet = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0} if architecture == "gpt2" else {}
    model = tiny.save_model(Path("model"), architecture=architecture, **settings, **quiet)
    cings.fit("alone", "--model.pretrained", model)
    cings.fit("shared", "--model.pretrained", model, *FSDP, devices=2)
    # GPT-2's key bias has no true gradient, and AdamW magnifies the rounding noise in its place.
    assert_same_run("shared", "alone", ignoring="c_attn.bias")


@pytest.mark.parametrize(
    ("stage", "strategy"), [("one", "fsdp"), ("two", "ddp"), ("two", "fsdp"), ("lora", "fsdp")]
)
def test_vlm_training(stage_one, stage_two, stage, strategy):
    # In stage two, one rank gets the row that has no image, and nothing else.
    fit = stage_one.pretrain if stage == "one" else stage_two.fit
    common = ("--trainer.max_epochs", 2, *CLIPPED, *(LORA if stage == "lora" else ()))
    fit("alone", *common)
    cache = ("--model.feature_cache", "features")
    fit("shared", *common, *cache, "--trainer.strategy", strategy, devices=2)
    assert_same_run("shared", "alone")


def test_sharded_bf16_keeps_fp32_master_weights(cings, stage_two):
    for name, command, method in (("text", cings, LORA), ("vlm", stage_two, ())):
        options = (*method, "--trainer.precision", "bf16-mixed", "--data.validation_size", 1)
        command.fit(f"{name}_alone", *options)
        command.fit(name, *options, *FSDP, devices=2)
        # bf16 keeps 8 bits.
        for tag in ("train/loss", "train/grad_norm", "val/loss"):
            assert curves(name)[tag] == pytest.approx(curves(f"{name}_alone")[tag], rel=0.03)
        for path in Path(name, "checkpoints/last.ckpt").glob("*.safetensors"):
            assert {tensor.dtype for tensor in load_file(path).values()} == {torch.float32}


@pytest.mark.parametrize("path", [(), PADDED], ids=["packed", "padded"])
def test_validating_between_sharded_steps(cings, trained, path):
    # Three batches on two ranks, with answers of different lengths.
    split = ("--data.validation_size", 3, "--data.eval_batch_size", 1, "--trainer.max_epochs", 3)
    options = ("--model.pretrained", trained, *split, *path, "--trainer.num_sanity_val_steps", 1)
    cings.fit("alone", *options)
    cings.fit("shared", *options, *FSDP, devices=2)
    assert_same_run("shared", "alone")
    for tag in ("val/loss", "val/f1"):
        assert curves("shared")[tag] == pytest.approx(curves("alone")[tag], rel=1e-3)


@pytest.mark.parametrize(("stage", "strategy"), [("test", "fsdp"), ("predict", "ddp")])
def test_five_rows_on_two_ranks_are_answered_once_each(cings, trained, stage, strategy):
    options = ("--model.pretrained", trained, "--data.eval_batch_size", 1)
    cings.test("run", *options, "--trainer.strategy", strategy, stage=stage, devices=2)
    (answers,) = Path("run").glob("*/facts/predictions.jsonl")
    assert [row["prediction"] for row in read_rows(answers)] == [f["answers"][0] for f in FACTS]


@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_validation_counts_each_row_once(cings, trained, strategy):
    rows = write_rows("rows.jsonl", [*FACTS[:4], FACTS[4] | {"answers": ["Peru"]}])
    options = ("--model.pretrained", trained, "--data.path", rows, "--data.eval_batch_size", 1)
    alone = cings.test("one", *options, stage="validate").json
    shared = cings.test(
        "two", *options, "--trainer.strategy", strategy, stage="validate", devices=2
    )
    assert alone["val/accuracy"] == 80
    assert shared.json == pytest.approx(alone, rel=1e-4)


def test_a_sharded_vlm_answers_as_a_whole_one(finished):
    alone = finished.test("alone", "--data.eval_batch_size", 1).json
    assert finished.test("run", "--data.eval_batch_size", 1, *FSDP, devices=2).json == alone
    assert alone["chats"]["accuracy"] == 100


def test_and_so_it_does_in_bf16(finished):
    scores = finished.test("run", *FSDP, "--trainer.precision=bf16-mixed", devices=1).json
    assert scores["chats"]["accuracy"] == 100


def test_a_single_slurm_task_starts_the_other_rank_and_a_failure_ends_both(cings, monkeypatch):
    for name, value in (SLURM | {"SLURM_NTASKS": "1", "MASTER_PORT": str(free_port())}).items():
        monkeypatch.setenv(name, value)
    folder = Path(shutil.copytree(cings.model, "poisoned"))
    state = load_file(folder / "model.safetensors")
    state["model.embed_tokens.weight"][tiny.tokenizer("llama3").convert_tokens_to_ids("~")] /= 0
    save_file(state, folder / "model.safetensors")
    rows = write_rows("rows.jsonl", [*FACTS[:1], FACTS[1] | {"id": "odd", "context": "~"}])
    options = ("--model.pretrained", folder, "--data.path", rows, "--trainer.devices", 2)
    error = cings.fit("run", *options, *FSDP, spawn=True, refused=True).err
    assert "2 (cpu), in 2 shards" in error
    assert "The loss is not finite at step 1" in error
    assert "(id odd)" in error


def test_torchrun_launches_it(cings):
    Path("job.yaml").write_text(cings.fit("shared", *FSDP, "--print_config").out)
    meeting = ("--master-addr=127.0.0.1", f"--master-port={free_port()}", "--nproc-per-node=2")
    torchrun = [sys.executable, "-m", "torch.distributed.run", *meeting, REPOSITORY / "run.py"]
    subprocess.run([*torchrun, "fit", "--config=job.yaml", "--trainer.devices=2"], check=True)
    cings.fit("alone")
    assert_same_run("shared", "alone")


def move_to_own_disk(rank):
    Path(f"node{rank}").mkdir()
    os.chdir(f"node{rank}")


def test_nodes_without_a_shared_folder_are_refused(cings):
    error = cings.fit("run", *FSDP, nodes=2, prepare=move_to_own_disk, refused=True).err
    assert "run is not the same folder on every node" in error
