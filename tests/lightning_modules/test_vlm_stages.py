"""Both stages train what they should, from what they should, however the work is divided."""

import re
import shutil
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tiny
from cings.models.repository import Repository
from cings.models.vision.llava import VisionLanguageModel
from command_line import assert_same_run, curves, stored_weights, weights
from files import CONFIGS, read_json

LORA = ("--model.lora_rank", 4, "--model.lora_dropout", 0)
UNMOVED = ("--model.learning_rate", 0)


def changed_parts(root, start):
    before, after = weights(start), weights(root)
    return {name.split(".")[0] for name in after if not torch.equal(before[name], after[name])}


@pytest.mark.parametrize("precision", ["32", "bf16-mixed"])
def test_stage_one_trains_the_projector_and_leaves_the_backbone_exact(stage_one, precision):
    stage_one.pretrain("start", *UNMOVED)
    stage_one.pretrain("run", "--trainer.precision", precision)
    assert changed_parts("run", "start") == {"multi_modal_projector"}
    shutil.copytree(stage_one.model, "backbone/export")
    for name, weight in weights("backbone").items():
        assert torch.equal(weights("run")[f"language_model.{name}"][: len(weight)], weight)
    stored = stored_weights("run")
    assert all(".projector." in name for name in stored)


@pytest.mark.parametrize("method", [(), LORA], ids=["full", "lora"])
@pytest.mark.parametrize("precision", ["32", "bf16-mixed"])
def test_stage_two_starts_from_stage_ones_exact_weights(stage_two, method, precision):
    stage_two.fit("start", *method, *UNMOVED, "--trainer.precision", precision)
    stage_two.fit("run", *method, "--trainer.precision", precision)
    assert not changed_parts("start", stage_two.model.parent)
    assert changed_parts("run", "start") == {"multi_modal_projector", "language_model"}
    second = weights("run")["multi_modal_projector.linear_2.weight"]
    assert torch.equal(second, torch.eye(len(second)))  # A linear projector stays one layer.


def test_the_language_model_is_in_train_mode_and_the_tower_is_not(stage_two, monkeypatch):
    modes, inputs = set(), VisionLanguageModel.inputs

    def watched(self, *arguments):
        modes.add((self.network.model.training, self.tower.network.training))
        return inputs(self, *arguments)

    monkeypatch.setattr(VisionLanguageModel, "inputs", watched)
    stage_two.fit("run")
    assert modes == {(True, False)}


@pytest.mark.parametrize("stage", ["one", "two"])
@pytest.mark.parametrize(
    "division",
    [
        ("--data.micro_batch_tokens", 1),
        ("--model.packed", "false"),
        ("--model.activation_checkpointing", "true"),
    ],
    ids=["accumulated", "padded", "checkpointed"],
)
def test_dividing_the_work_changes_nothing(stage_one, stage_two, stage, division):
    fit = stage_one.pretrain if stage == "one" else stage_two.fit
    fit("whole", "--trainer.max_epochs", 2)
    fit("divided", "--trainer.max_epochs", 2, *division)
    assert_same_run("divided", "whole")


@pytest.mark.parametrize("stage", ["one", "two", "lora"])
def test_a_continued_run_ends_like_an_unbroken_one(stage_one, stage_two, stage):
    fit = stage_one.pretrain if stage == "one" else stage_two.fit
    common = ("--trainer.max_epochs", 2, "--model.schedule", "constant", "--model.warmup_ratio", 0)
    common += LORA if stage == "lora" else ()
    fit("unbroken", *common)
    fit("continued", *common, "--trainer.max_steps", 1)
    fit("continued", *common, "--ckpt_path", "last")
    assert_same_run("continued", "unbroken")


def test_a_checkpoint_evaluates_like_its_export(stage_one, cings):
    stage_one.pretrain("run", "--model.projector", "mlp", "--model.image_fit", "pad")
    exported = stage_one.test("run", "--model.pretrained", "run/export", stage="validate").json
    stored = stage_one.test("run", "--ckpt_path", "last", stage="validate").json
    assert stored == pytest.approx(exported, rel=1e-5)
    error = cings.test("run", "--ckpt_path", "last", refused=True).err
    assert "is not of a lightning_modules.TextModule" in error


def test_an_adapter_serves_as_the_backbone_with_its_layout(cings, stage_one):
    cings.fit("text", *LORA, "--model.learning_rate", 1e-2, "--data.system", "Be brief.")
    cings("export", "--model", "text/export", "--out", "merged")
    for name in ("text/export", "merged"):
        stage_one.pretrain(f"on_{name[:4]}", "--model.pretrained", name)
    assert_same_run("on_text", "on_merg")
    assert "Be brief." in stage_one.inspect("--model.pretrained", "on_text/export").out


def test_the_shipped_configs_find_each_other_and_say_what_is_missing(cings, stage_one):
    def fit(config, *options, **how):
        brief = ("--trainer.max_steps", 1, "--trainer.accelerator", "cpu")
        return cings("fit", "--config", CONFIGS / f"{config}.yaml", *brief, *options, **how)

    def commands(config):
        return re.findall(r"  cings (.*)", fit(config, refused=True).err)

    chain = [f"fit --config configs/{name}.yaml" for name in ("text_cings", "vlm_pretrain")]
    assert commands("vlm_finetune") == chain
    assert commands("vlm_pretrain") == chain[:1]
    assert commands("text_facttune")[0] == "fit --config configs/text_standard.yaml"
    assert commands("text_facttune")[1].startswith("synthesize counterfactual")

    for rows, images in [
        ("LLaVA-CC3M-Pretrain-595K/chat.json", "LLaVA-CC3M-Pretrain-595K/images"),
        ("LLaVA-Instruct-150K/llava_instruct_150k.json", "coco/train2017"),
    ]:
        shutil.make_archive(f"data/{images}", "zip", stage_one.data.parent / "images")
        Path("data", rows).parent.mkdir(exist_ok=True)
        shutil.copy(stage_one.data, f"data/{rows}")
    fit("text_cings", "--model.pretrained", cings.model, "--data.path", cings.data)
    assert commands("vlm_finetune") == chain[1:]
    fit("vlm_pretrain", "--model.vision_tower", stage_one.tower)
    fit("vlm_finetune")
    training = read_json("runs/vlm_finetune/export/cings.json")["training"]
    assert training["base_model"] == "runs/vlm_pretrain/export"
    assert training["vision_tower"] == str(stage_one.tower)


def test_a_random_projector_in_stage_two_must_be_asked_for(stage_one):
    tower = ("--model.vision_tower", stage_one.tower)
    assert "no trained projector" in stage_one.fit("run", *tower, refused=True).err
    assert "no trained projector" in stage_one.test("run", *tower, refused=True).err
    stage_one.fit("run", *tower, "--model.random_projector", "true")
    assert Path("run/export/model.safetensors").exists()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (("--model.projector", "mlp"), "its projector is linear, not mlp"),
        (("--model.vision_tower", "ViT-L-14-quickgelu"), "comes with its own tower"),
        (("--model.freeze_language_model", "true", *LORA), "takes no LoRA"),
        (("--data.images", "absent"), "There is no image folder or zip absent"),
        (("--data.max_length", 3), "Nothing is left to work on"),
        (("--model_class", "absent.Module"), "Cannot import absent.Module"),
        (("--data_class", "pathlib.Path"), "pathlib.Path is not a LightningDataModule"),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_a_mistake_is_named_before_weights_load(stage_two, monkeypatch, mistake, message):
    monkeypatch.delattr(Repository, "load_weights")
    assert message in stage_two.fit("run", *mistake, refused=True).err
    assert not Path("run").exists()


def test_stage_two_may_name_its_own_tower_again_and_switch_to_padding(stage_two):
    stage_two.fit("cropped")
    stage_two.fit("run", "--model.vision_tower", stage_two.tower, "--model.image_fit", "pad")
    assert curves("run")["train/loss"] != curves("cropped")["train/loss"]
    assert read_json("run/export/processor_config.json")["image_processor"]["do_pad"]


def test_models_that_do_not_suit_are_refused(cings, stage_one, stage_two):
    error = cings.fit("run", "--model.pretrained", stage_two.model, refused=True).err
    assert "is a vision-language model. Use one of the vlm_ configs" in error
    biased = tiny.save_model(Path("phi"), architecture="phi")
    assert "has a bias" in stage_one.pretrain("run", "--model.pretrained", biased, refused=True).err
    error = stage_one.pretrain("run", "--model.vision_tower", cings.model, refused=True).err
    assert "is a llama, and cings takes clip_vision_model" in error


def test_tensorboard_shows_images_with_their_answers(stage_two):
    stage_two.fit("run", "--data.validation_size", 3)
    events = EventAccumulator("run/tensorboard").Reload()
    card = events.Images("images/1")[-1]
    assert card.height > card.width / 2
    text = events.Tensors("val/samples/text_summary")[-1].tensor_proto.string_val[0].decode()
    assert text.count(".png") == len(events.Tags()["images"])
