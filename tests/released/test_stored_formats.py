"""What an earlier release stored still opens."""

import json
import shutil
from pathlib import Path

from safetensors.torch import save_file

import tiny
from command_line import assert_identical_weights, weights
from faults import signal_at
from files import read_json


def rewrite(path, change, version=1):
    content = read_json(path)
    change(content)
    Path(path).write_text(json.dumps(content | {"format_version": version}))


def older_layout(layout):
    del layout["reflection"], layout["typed_template"], layout["opening_token"]


def test_a_checkpoint_and_an_export_of_version_1(cings):
    def older_checkpoint(manifest):
        older_layout(manifest["record"]["layout"])
        del manifest["record"]["recipe"]["optimizer"]

    cings.fit("unbroken")
    cings.fit("run", *signal_at("SIGTERM", 1), refused=True)
    rewrite("run/checkpoints/last.ckpt/checkpoint.json", older_checkpoint)
    cings.fit("run", "--ckpt_path", "last")
    assert_identical_weights("run", "unbroken")
    rewrite("run/export/cings.json", lambda record: older_layout(record["layout"]))
    older, newer = (
        cings.test(run, "--model.pretrained", f"{run}/export") for run in ("run", "unbroken")
    )
    assert older.json == newer.json


def test_stage_one_of_version_2_keeps_its_image_in_the_first_position(stage_one):
    def older(record):
        del record["layout"]["opening_token"]

    def opening(*options):
        spans = stage_one.inspect("--prompts", "--json", "--rows", 1, *options).json["spans"]
        return spans[0]["role"]

    backbone = ("--model.pretrained", tiny.save_model(Path("qwen"), "qwen"))
    as_released = (*backbone, "--data.opening_token", "false")
    stage_one.pretrain("unbroken", *as_released)
    stage_one.pretrain("run", *as_released, *signal_at("SIGTERM", 1), refused=True)
    rewrite("run/checkpoints/last.ckpt/checkpoint.json", lambda one: older(one["record"]), 2)
    stage_one.pretrain("run", *backbone, "--ckpt_path", "last")
    assert_identical_weights("run", "unbroken")
    rewrite("run/export/cings.json", older, 2)
    assert opening("--model.pretrained", "run/export") == "image"
    stage_one.pretrain("new", *backbone)
    assert opening("--model.pretrained", "new/export") == "template"


def test_a_vlm_export_of_version_2_has_other_names_for_its_tower(finished):
    folder = Path(shutil.copytree(finished.model, "older/export"))
    shorter = {name.replace(".vision_model.", "."): one for name, one in weights("older").items()}
    assert shorter.keys() != weights("older").keys()
    save_file(shorter, folder / "model.safetensors", {"format": "pt"})
    assert finished.test("older", "--model.pretrained", folder).json == finished.test("new").json


def test_answers_from_before_there_were_decoder_options_are_continued(cings):
    def older(manifest):
        for key in ("decoder_options", "decoder_code", "no_context_adapter", "passages", "probe"):
            del manifest["settings"][key]

    cings.test("run", "--data.eval_batch_size", 2, "--trainer.limit_test_batches", 1)
    rewrite("run/eval/facts/manifest.json", older)
    assert "2 rows are already answered" in cings.test("run", "--data.eval_batch_size", 2).err
