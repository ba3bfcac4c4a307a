"""The command line on a GPU and in its own precision, against the CPU in fp32."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

import tiny
import tiny_vision
from cings import Checker
from cings.models.repository import Repository
from cings.retrieval.dense import Embedder
from command_line import VlmCommandLine, curves
from datamodules import TextDataModule
from faults import signal_at
from files import FACTS, read_json, read_rows
from lightning_modules import TextModule, Trainer

pytestmark = pytest.mark.gpu

LORA = ("--model.lora_rank", 4, "--model.lora_dropout", 0)
QLORA = (*LORA, "--model.quantization", "nf4")
FSDP = ("--trainer.strategy", "fsdp", "--model.activation_checkpointing", "true")
# Six steps, with validation after every second one.
VALIDATED = ("--data.validation_size", 1, "--trainer.max_epochs", 3)
VALIDATED += ("--trainer.gradient_clip_val", 1, "--model.max_new_tokens", 4)


@pytest.fixture
def there(device):
    return ("--trainer.accelerator", device, "--trainer.precision", "auto")


@pytest.fixture
def one(there):
    return (*there, "--trainer.devices", 1)


@pytest.fixture
def cings(cings):
    """Its weights are small, so that bf16's rounding does not grow from step to step."""
    return replace(cings, model=tiny.save_model(Path("model"), initializer_range=0.05))


@pytest.fixture
def vlm(cings):
    chats = tiny_vision.save_chats(Path("chats"))
    return VlmCommandLine(cings.model, chats, tiny_vision.save_tower("tower", "clip"))


def assert_near(run, reference):
    found, wanted = curves(run), curves(reference)
    assert found["train/loss"] == pytest.approx(wanted["train/loss"], rel=0.01)
    assert found["val/loss"] == pytest.approx(wanted["val/loss"], rel=0.01)
    # A kernel without a backward would leave the loss right, and lose part of the gradient.
    assert found["train/grad_norm"] == pytest.approx(wanted["train/grad_norm"], rel=0.05)


@pytest.mark.parametrize("method", [(), LORA, QLORA], ids=["full", "lora", "qlora"])
def test_training_goes_on_after_validation_and_resumes(cings, one, method):
    if method == QLORA:
        pytest.importorskip("bitsandbytes")
    cings.fit("cpu", *method, *VALIDATED)
    cings.fit("run", *method, *VALIDATED, *one, *signal_at("SIGTERM", 3), refused=True)
    cings.fit("run", *method, *VALIDATED, *one, "--ckpt_path", "last")
    assert_near("run", "cpu")
    scores = cings.test("run", "--model.pretrained", "run/export", *one).json
    assert scores["facts"]["rows"] == len(FACTS)


def test_lora_in_fp16(cings, one, device):
    if device == "cpu":
        pytest.skip("Lightning has no fp16 on a CPU")
    cings.fit("cpu", *LORA, *VALIDATED)
    cings.fit("run", *LORA, *VALIDATED, *one, "--trainer.precision", 16)
    assert curves("run")["train/loss"] == pytest.approx(curves("cpu")["train/loss"], rel=0.01)


@pytest.mark.parametrize(
    ("decoder", "options"),
    [("greedy", ()), ("adacad", ()), ("greedy", ("--model.compile", "true"))],
    ids=["greedy", "adacad", "compiled"],
)
def test_a_trained_model_gives_the_same_answers(cings, trained, one, decoder, options):
    model = ("--model.pretrained", trained, "--model.decoder", decoder)
    cings.test("cpu", *model)
    cings.test("run", *model, *one, *options)
    found, wanted = (read_rows(f"{run}/eval/facts/predictions.jsonl") for run in ("run", "cpu"))
    assert [row["prediction"] for row in found] == [row["prediction"] for row in wanted]


def test_both_stages_of_a_vlm(vlm, one):
    for run, options in (("cpu", ()), ("run", (*one, "--model.feature_cache", "features"))):
        vlm.pretrain(f"{run}_one", *VALIDATED, *options)
        vlm.fit(run, "--model.pretrained", f"{run}_one/export", *VALIDATED, *options)
    assert_near("run_one", "cpu_one")
    assert_near("run", "cpu")
    assert vlm.test("run", "--model.pretrained", "run/export", *one).json["chats"]["rows"] == 5


@pytest.mark.parametrize(
    "method", [(), LORA, ("--trainer.cpu_offload", "true")], ids=["full", "lora", "offloaded"]
)
def test_fsdp_on_one_rank_trains_resumes_and_answers(cings, there, method):
    is_lora = method == LORA
    cings.fit("cpu", *VALIDATED, *method * is_lora)
    sharded = (*VALIDATED, *method, *there, *FSDP)
    cings.fit("run", *sharded, "--trainer.max_steps", 3, devices=1)
    cings.fit("run", *sharded, "--ckpt_path", "last", devices=1)
    assert_near("run", "cpu")
    cings.test("run", "--model.pretrained", "run/export", *there, *FSDP, devices=1)
    assert read_json("run/metrics.json")["facts"]["rows"] == len(FACTS)


def test_a_sharded_vlm_on_every_gpu(vlm, there, device):
    devices = torch.cuda.device_count() if device == "cuda" else 2
    start = ("--model.vision_tower", vlm.tower, "--model.random_projector", "true", *VALIDATED)
    vlm.fit("cpu", *start)
    vlm.fit("run", *start, *there, *FSDP, devices=devices)
    assert_near("run", "cpu")
    vlm.test("run", "--model.pretrained", "run/export", *there, *FSDP, devices=devices)
    assert read_json("run/metrics.json")["chats"]["rows"] == 5


def test_compiled_training(cings, one):
    cings.fit("cpu", *VALIDATED)
    compiled = ("--model.compile", "true", "--model.activation_checkpointing", "true")
    cings.fit("run", *VALIDATED, *one, *compiled)
    assert_near("run", "cpu")


def test_an_8_bit_folder_answers_again_after_it_has_been_moved(trained, facts, device):
    pytest.importorskip("bitsandbytes")
    folder = shutil.copytree(trained, "small")
    no_outliers = BitsAndBytesConfig(load_in_8bit=True, llm_int8_threshold=0.0)
    settings = {"quantization_config": no_outliers, "device_map": "cpu"}
    AutoModelForCausalLM.from_pretrained(trained, **settings).save_pretrained(folder)
    module, rows = TextModule(folder, max_new_tokens=24), TextDataModule(str(facts))
    for accelerator in (device, "cpu", device):
        trainer = Trainer(accelerator=accelerator, devices=1, precision="32", logger=False)
        assert trainer.test(module, rows)[0]["test/facts/accuracy"] == 100


def test_the_checker_stays_on_the_device_and_agrees_with_the_cpu(tiny_checker, device):
    answers = ["Ana built it.", "Leopold built it, for 4 million dollars in all.", "Ana"]
    checker, passages = Checker(tiny_checker, device=device), ["Ana built it."] * 3
    (network,) = checker._annotator.backend._networks.values()
    assert network.device.type == device
    found = [one.support for one in checker.check_many(answers, passages)]
    wanted = [
        one.support for one in Checker(tiny_checker, device="cpu").check_many(answers, passages)
    ]
    np.testing.assert_allclose(found, wanted, atol=0.02)


def test_the_embedder_agrees_with_the_cpu(device):
    source, texts = (
        Repository(str(tiny.save_bert(Path("bert")))),
        [row["question"] for row in FACTS],
    )
    found, wanted = (Embedder(source, torch.device(one), 2)(texts) for one in (device, "cpu"))
    assert np.linalg.norm(found - wanted) < 0.02 * np.linalg.norm(wanted)
