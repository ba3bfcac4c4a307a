"""Mistakes are refused before weights load, and cost no earlier work."""

import shutil
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file

from cings.models.source import ModelSource
from command_line import curves
from files import FACTS, read_json, write_rows


def contents(root):
    return {path: path.read_bytes() for path in Path(root).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (("--data.path", "absent.jsonl"), "There is no file absent.jsonl"),
        (("--data.path", "broken.jsonl"), "broken.jsonl, line 6: no column 'response' or"),
        (("--data.format", "squat"), "--data.format must be one of auto, selfrag, kilt"),
        (("--data.format", "nq_swap"), "line 1: no column 'sub_context'"),
        (("--data.columns", "{context: body}"), "line 1: no column 'body'"),
        (("--data.columns", "{contxt: context}"), "--data.columns: 'contxt' is not one of"),
        (("--data.max_length", 5), "Nothing is left to work on"),
        (("--data.validation_size", 5), "leaves none of the 5 rows"),
        (("--data.objective", "sings"), "sings"),
        (("--data.limt", 3), "limt"),
        (("--data.limit", 0), "--data.limit must be at least 1"),
        (("--data.global_batch_size", 0), "--data.global_batch_size must be at least 1"),
        (("--data.chat_template", "absent.jinja"), "Cannot read the chat template absent.jinja"),
        (("--model.learning_rate", -1), "--model.learning_rate must be at least 0"),
        (("--model.pretrained", "./absent"), "There is no model folder ./absent"),
        (("--model.pretrained", "someone/absent"), "someone/absent is neither a folder nor"),
        (("--model.pretrained", "."), "it has no config.json"),
        (("--trainer.accumulate_grad_batches", 2), "set --data.global_batch_size"),
        (("--trainer.precision", "bf16-true"), "bf16-true"),
        (("--trainer.strategy", "fsdp_cpu_offload"), "add --trainer.cpu_offload true"),
        (("--trainer.cpu_offload", "true"), "needs --trainer.strategy fsdp"),
        (("--trainer.strategy", "fsdp", "--trainer.precision", 16), "bf16-mixed or 32"),
        (("--checkpoints.keep", 0), "--checkpoints.keep must be at least 1"),
        (("--trainer.devices", 0), "--trainer:"),
        (("--trainer.max_epochs", -1), "Training has no end"),
        (("--trainer.max_epochs", "null"), "Training has no end"),
        (("--trainer.max_epochs", 0), "Training has no steps"),
        (("--ckpt_path", "absent.ckpt"), "There is no checkpoint absent.ckpt"),
        (("--ckpt_path", "broken.jsonl"), "broken.jsonl is damaged, or is not a checkpoint"),
        (("--config", "absent.yaml"), "absent.yaml"),
    ],
    ids=lambda value: " ".join(map(str, value)) if isinstance(value, tuple) else "",
)
def test_a_mistake_is_named_before_weights_load(cings, monkeypatch, mistake, message):
    write_rows("broken.jsonl", [*FACTS, {"question": "Who?"}])
    monkeypatch.delattr(ModelSource, "load_network")
    assert message in cings.fit("run", *mistake, refused=True).err
    assert not Path("run").exists()


def test_a_finished_run_is_replaced_only_on_request_and_only_by_a_sound_one(cings, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    cings.fit("run")
    cings.test("run", "--model.pretrained", "run/export")
    Path("run/notes.txt").write_text("mine")
    before = contents("run")

    assert "run already holds a run" in cings.fit("run", refused=True).err
    cings.fit("run", "--overwrite", "--data.max_length", 5, refused=True)
    for own in ("run/export", "~/run/export"):
        cings.fit("run", "--overwrite", "--model.pretrained", own, refused=True)
    assert contents("run") == before

    cings.fit("run", "--overwrite", "--data.objective", "standard")
    assert read_json("run/export/cings.json")["training"]["objective"] == "standard"
    assert len(list(Path("run/tensorboard").glob("events*"))) == 1
    assert not Path("run/metrics.json").exists()
    assert Path("run/notes.txt").exists()


def test_continuing_a_finished_run_leaves_its_export_alone(cings):
    cings.fit("run")
    before = Path("run/export/model.safetensors").stat()
    assert "Nothing was left to train" in cings.fit("run", "--ckpt_path", "last").err
    assert Path("run/export/model.safetensors").stat() == before


def test_training_again_from_an_earlier_checkpoint_replaces_the_export(cings):
    keeping = ("--checkpoints.every_steps", 1, "--checkpoints.keep", 5)
    cings.fit("run", *keeping)
    before = Path("run/export/model.safetensors").read_bytes()
    earlier = ("--ckpt_path", "run/checkpoints/step-1.ckpt")
    cings.fit("run", *keeping, *earlier, "--trainer.gradient_clip_val", 1e-4)
    assert Path("run/export/model.safetensors").read_bytes() != before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("--data.objective", "standard"), "other rows, or another objective"),
        (("--data.limit", 4), "other rows, or another objective"),
        (("--data.global_batch_size", 1), "other rows, or another objective"),
        (("--seed_everything", 3), "other rows, or another objective"),
        (("--model.learning_rate", 0.5), "--model.learning_rate 0.001, not 0.5"),
    ],
)
def test_a_run_cannot_be_continued_as_another(cings, monkeypatch, change, message):
    cings.fit("run", "--trainer.max_steps", 1)
    before = contents("run")
    monkeypatch.delattr(ModelSource, "load_network")
    error = cings.fit("run", "--ckpt_path", "last", *change, refused=True).err
    assert f"step-1.ckpt was trained with {message}" in error
    assert before.items() <= contents("run").items()


def test_a_run_that_fails_to_start_hides_no_curves(cings):
    cings.fit("run")
    before = curves("run")
    earlier = ("--ckpt_path", min(Path("run/checkpoints").glob("step-*")))
    cings.fit("run", *earlier, "--data.limit", 4, refused=True)
    cings.fit("run", "--overwrite", "--model.lora_rank", 10**15, refused=True)
    assert before["train/loss"]
    assert curves("run") == before


def test_running_out_of_memory_names_the_options_that_help(cings):
    unchecked = ("--trainer.device_memory_gb", "inf")
    error = cings.fit("run", "--model.lora_rank", 10**15, *unchecked, refused=True).err
    assert "Out of memory" in error
    assert "--data.micro_batch_tokens" in error


def test_pickled_weights_load_only_on_request(cings):
    folder = Path(shutil.copytree(cings.model, "pickled"))
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert "allow_pickle" in cings.fit("run", "--model.pretrained", folder, refused=True).err
    cings.fit("run", "--model.pretrained", folder, "--model.allow_pickle", "true")
    assert Path("run/export/model.safetensors").exists()


def test_a_models_code_is_not_run_unasked(cings):
    folder = Path(shutil.copytree(cings.model, "custom"))
    (folder / "own.py").write_text("open('ran', 'w')")
    config = '{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}'
    (folder / "config.json").write_text(config)
    assert "custom code" in cings.fit("run", "--model.pretrained", folder, refused=True).err
    assert not Path("ran").exists()


def test_an_export_from_a_later_release_asks_for_an_upgrade(cings, trained):
    record = Path(shutil.copytree(trained, "later"), "cings.json")
    record.write_text('{"format_version": 4}')
    assert "Upgrade cings" in cings.test("run", "--model.pretrained", "later", refused=True).err


def test_an_empty_option_takes_its_default_unless_null_has_a_meaning(cings):
    Path("empty.yaml").write_text(
        "model:\n  learning_rate:\n  max_new_tokens:\ndata:\n  objective:\n"
    )
    result = cings.fit("run", "--config", "empty.yaml")
    assert "data.objective is empty, so it takes its default, cings." in result.err
    model = yaml.safe_load(Path("run/config.yaml").read_text())["model"]
    assert (model["learning_rate"], model["max_new_tokens"]) == (2e-5, None)
