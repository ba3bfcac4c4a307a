"""Whatever stops a run, `--ckpt_path last` ends it as if nothing had."""

import json
import shutil
import signal
from functools import partial
from pathlib import Path

import pytest
import torch

from cings.runs import tensor_files
from command_line import assert_identical_weights, assert_same_run, curves, events
from faults import fill_disk_of_last_process, kill_at_file_operation, signal_at
from files import read_json

FSDP = ("--trainer.strategy", "fsdp")
LORA = ("--model.lora_rank", 3, "--model.lora_dropout", 0.5)
SIX_STEPS = ("--trainer.max_epochs", 2, "--model.schedule", "cosine")
EACH_STEP = ("--checkpoints.every_steps", 1)
RESUME = ("--ckpt_path", "last")


def checkpoints(root):
    return sorted(path.name for path in Path(root, "checkpoints").iterdir())


def logged_steps(root):
    return [event.step for event in events(root).Scalars("train/loss")]


@pytest.mark.parametrize("method", [(), LORA], ids=["full", "lora"])
@pytest.mark.parametrize("interval", [1.0, 1], ids=["each_epoch", "each_step"])
def test_a_run_that_is_stopped_at_every_step_ends_bit_identical(cings, method, interval):
    validation = ("--data.validation_size", 2, "--trainer.val_check_interval", interval)
    common = (*method, *SIX_STEPS, *validation, "--data.global_batch_size", 1)
    cings.fit("unbroken", *common, "--model.max_new_tokens", 1)
    common += (*RESUME, "--model.max_new_tokens", 1)
    for step, name in enumerate(["SIGTERM", "SIGINT", "SIGUSR1", "SIGTERM", "SIGINT"], start=1):
        stopped = cings.fit("run", *common, *signal_at(name, step), refused=True)
        assert f"Stopped by {name}, and saved at step {step}" in stopped.err
        assert stopped.status == 128 + signal.Signals[name]
        assert not Path("run/export").exists()
    cings.fit("run", *common)
    assert_identical_weights("run", "unbroken")
    assert_same_run("run", "unbroken")
    assert logged_steps("run") == logged_steps("unbroken") == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("step", [2, 3])
def test_a_signal_during_validation_does_not_wait_for_its_end(cings, step):
    validation = ("--data.validation_size", 2, "--data.eval_batch_size", 1)
    often = ("--trainer.val_check_interval", 1, "--data.global_batch_size", 1)
    common = (*LORA, *SIX_STEPS, *validation, *often, "--model.max_new_tokens", 1)
    cings.fit("unbroken", *common)
    cings.fit("run", *common, *signal_at("SIGTERM", step, validating=True), refused=True)
    assert len(curves("run")["val/loss"]) == step - 1
    cings.fit("run", *common, *RESUME)
    assert_identical_weights("run", "unbroken")


@pytest.mark.parametrize(("name", "strategy"), [("SIGTERM", "fsdp"), ("SIGKILL", "ddp")])
def test_a_signal_to_one_of_two_ranks(cings, strategy, name):
    common = (*LORA, *SIX_STEPS, "--trainer.strategy", strategy, "--checkpoints.every_steps", 2)
    cings.fit("unbroken", *common, devices=2)
    error = cings.fit("run", *common, *signal_at(name, 5, rank=1), devices=2, refused=True).err
    saved = {"SIGTERM": 5, "SIGKILL": 4}[name]
    assert checkpoints("run")[-1] == f"step-{saved}.ckpt"
    assert ("saved at step 5" if name == "SIGTERM" else "Another rank has stopped") in error
    cings.fit("run", *common, *RESUME, devices=2)
    assert_identical_weights("run", "unbroken")
    assert logged_steps("run") == [1, 2, 3, 4, 5, 6]


def test_steps_after_the_last_checkpoint_are_logged_once(cings):
    cings.fit("run", *SIX_STEPS, *signal_at("SIGKILL", 6), devices=1, refused=True)
    cings.fit("run", *SIX_STEPS, *RESUME)
    assert logged_steps("run") == [1, 2, 3, 4, 5, 6]


def test_a_kill_at_any_point_of_saving_pruning_or_exporting(cings):
    common = (*LORA, *EACH_STEP, "--checkpoints.keep", 1, "--data.limit", 4, *RESUME)
    cings.fit("unbroken", *common, devices=1)
    for number in range(1, 100, 3):
        shutil.rmtree("run", ignore_errors=True)
        kill = partial(kill_at_file_operation, number)
        code, _, error = cings.fit("run", *common, wait=False, prepare=kill).wait()
        if code == 0:
            break
        assert code == -signal.SIGKILL, error
        cings.fit("run", *common)
        assert_identical_weights("run", "unbroken")
        assert not list(Path("run").rglob("*draft"))
    assert 20 < number < 90


def test_sigterm_ends_an_evaluation_which_keeps_its_answers(cings):
    options = ("--data.eval_batch_size", 1)
    code, *_ = cings.test("run", *options, *signal_at("SIGTERM", 2), wait=False).wait()
    assert code == -signal.SIGTERM
    assert "2 rows are already answered" in cings.test("run", *options).err


def test_a_run_moves_between_strategies_and_numbers_of_ranks(cings):
    common = (*LORA, "--model.lora_dropout", 0, "--trainer.max_epochs", 2, *RESUME)
    hybrid = (*FSDP, "--trainer.hybrid_sharding", "true")
    cings.fit("unbroken", *common)
    cings.fit("run", *common, "--trainer.max_steps", 1)
    cings.fit("run", *common, "--trainer.max_steps", 2, *FSDP, devices=4)
    cings.fit("run", *common, "--trainer.max_steps", 4, *hybrid, nodes=2, devices=2)
    writers = {path.name[:6] for path in Path("run/checkpoints/last.ckpt").glob("rank-*")}
    assert writers == {"rank-0", "rank-1"}
    cings.fit("run", *common, "--trainer.max_steps", 5, *FSDP, devices=3)
    cings.fit("run", *common)
    assert_same_run("run", "unbroken")


def test_a_sharded_vlm_resumes_bit_identical(stage_two):
    common = (*FSDP, "--trainer.max_epochs", 2)
    stage_two.fit("unbroken", *common, devices=2)
    stage_two.fit("run", *common, *signal_at("SIGINT", 1), devices=2, refused=True)
    stage_two.fit("run", *common, *RESUME, devices=2)
    assert_identical_weights("run", "unbroken")


def test_old_checkpoints_are_pruned_and_the_clock_saves_too(cings):
    cings.fit("run", *SIX_STEPS, "--checkpoints.every_minutes", 0, "--checkpoints.keep", 3)
    assert checkpoints("run") == ["last.ckpt", "step-4.ckpt", "step-5.ckpt", "step-6.ckpt"]
    assert read_json("run/checkpoints/last.ckpt/checkpoint.json")["step"] == 6
    assert torch.load("run/checkpoints/last.ckpt/state.pt", weights_only=True)["global_step"] == 6


@pytest.mark.parametrize(("options", "processes"), [((), 1), (FSDP, 2)], ids=["alone", "fsdp"])
def test_a_full_disk_leaves_the_last_checkpoint_usable(cings, options, processes):
    cings.fit("run", "--trainer.max_steps", 1)
    full = partial(fill_disk_of_last_process, processes)
    error = cings.fit("run", *options, *RESUME, devices=processes, prepare=full, refused=True).err
    assert "Cannot write the checkpoint run/checkpoints/step-3.ckpt" in error
    assert checkpoints("run") == ["last.ckpt", "step-1.ckpt"]
    cings.fit("run", *RESUME)
    cings.fit("unbroken")
    assert_identical_weights("run", "unbroken")


def cut(path):
    path.write_bytes(path.read_bytes()[:-9])


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-5] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [cut, flip_a_bit, Path.unlink])
@pytest.mark.parametrize("name", ["checkpoint.json", "state.pt", "rank-0-part-0.safetensors"])
def test_a_damaged_checkpoint_is_named_with_the_one_before_it(cings, monkeypatch, name, damage):
    monkeypatch.setattr("cings.runs.checkpoint._HEAD_BYTES", 20_000)  # Tiny files fit in the real.
    cings.fit("run", *EACH_STEP)
    shutil.copytree("run/export", "unbroken/export")
    shutil.rmtree("run/export")
    damage(Path("run/checkpoints/step-3.ckpt", name))
    error = cings.fit("run", *RESUME, refused=True).err
    assert "step-3.ckpt" in error
    assert "is damaged" in error
    assert error.endswith("before it is --ckpt_path run/checkpoints/step-2.ckpt\n")
    cings.fit("run", "--ckpt_path", "run/checkpoints/step-2.ckpt")
    assert_identical_weights("run", "unbroken")
    assert "Nothing was left to train" in cings.fit("run", *RESUME).err


def test_a_checkpoint_in_many_files_is_the_same_checkpoint(cings, monkeypatch):
    monkeypatch.setattr(tensor_files, "_BYTES_PER_FILE", 20_000)
    cings.fit("unbroken")
    cings.fit("run", "--trainer.max_steps", 1)
    assert len(list(Path("run/checkpoints/last.ckpt").glob("*.safetensors"))) > 3
    cings.fit("run", *RESUME)
    assert_identical_weights("run", "unbroken")


def test_a_checkpoint_cannot_switch_on_pickles_or_a_models_code(cings):
    cings.fit("run", "--trainer.max_steps", 1)
    manifest = Path("run/checkpoints/last.ckpt/checkpoint.json")
    content = read_json(manifest)
    content["record"]["model"] |= {"trust_remote_code": True, "allow_pickle": True}
    manifest.write_text(json.dumps(content))
    cings.fit("run", *RESUME)
    config = Path("run/config.yaml").read_text()
    assert "trust_remote_code: false" in config
    assert "allow_pickle: false" in config


def test_a_run_continues_where_its_base_model_has_moved(cings):
    shutil.copytree(cings.model, "there")
    cings.fit("run", *LORA, "--model.pretrained", "there", "--trainer.max_steps", 1)
    shutil.rmtree("there")
    assert "stands in for it" in cings.fit("run", *LORA, *RESUME).err
    cings.fit("unbroken", *LORA)
    assert_identical_weights("run", "unbroken")


@pytest.mark.parametrize("kind", ["lora", "stage_one", "vlm_lora"])
def test_export_converts_a_sharded_checkpoint(cings, stage_one, stage_two, kind):
    fit = {"stage_one": stage_one.pretrain, "vlm_lora": stage_two.fit}.get(kind, cings.fit)
    fit("run", *FSDP, *(LORA if "lora" in kind else ()), devices=2)
    export = partial(cings, "export", "--model", "run/checkpoints/last.ckpt", "--out")
    export("converted/export", *(["--adapter"] if kind == "lora" else []))
    assert_identical_weights("converted", "run")
    assert read_json("converted/export/cings.json") == read_json("run/export/cings.json")
    if kind == "lora":
        export("merged/export")
        cings("export", "--model", "run/export", "--out", "wanted/export")
        assert_identical_weights("merged", "wanted")
