"""QLoRA, and folders that are quantised already."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

import tiny
from cings.batches.packing import PackedBatch
from cings.models.loading import TrainableSpec, load_meta_model, load_model
from cings.models.lora import Lora
from cings.models.memory import count_weights, stored_bytes
from cings.models.source import ModelSource
from command_line import assert_same_run, curves
from files import REPOSITORY
from plain import plain_losses, random_rows

QLORA = ("--model.quantization=nf4", "--model.lora_rank=4", "--model.lora_dropout=0")
NF4 = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True}
ROWS = random_rows(9, 5)


def losses(name, **options):
    source = ModelSource(str(name), **options)
    return load_model(source, source.chat_tokenizer(), torch.float32)(PackedBatch.of(ROWS))


def quantised(base, **settings):
    config = BitsAndBytesConfig(**settings)
    return AutoModelForCausalLM.from_pretrained(base, quantization_config=config, device_map="cpu")


def test_the_loss_is_that_of_transformers_in_4_bits(base_model):
    expected = plain_losses(quantised(base_model, **NF4).train(), ROWS)
    torch.testing.assert_close(losses(base_model, quantization="nf4"), expected)
    assert not torch.allclose(losses(base_model), expected, atol=0.01)


def test_it_trains_on_two_ranks_validates_resumes_and_merges_into_the_weights_it_saw(cings):
    options = (*QLORA, "--model.learning_rate=1e-2", "--data.validation_size=1")
    cings.fit("alone", *options, "--trainer.max_epochs=2")
    cings.fit("run", *options, devices=2)
    cings.fit("run", *options, "--trainer.max_epochs=2", "--ckpt_path=last")
    assert_same_run("run", "alone")
    assert not torch.allclose(losses("run/export"), losses(cings.model, quantization="nf4"))
    for number, model in enumerate(("run/export", "run/checkpoints/last.ckpt")):
        cings("export", "--model", model, "--out", number)
        assert "quantization_config" not in Path(f"{number}/config.json").read_text()
        torch.testing.assert_close(losses(number), losses("run/export"), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("settings", [NF4, {"load_in_8bit": True}], ids=["4", "8"])
def test_a_quantised_folder_answers_and_trains(cings, base_model, settings):
    quantised(base_model, **settings).save_pretrained(shutil.copytree(base_model, "small"))
    assert cings.test("asked", "--model.pretrained=small").json["facts"]["rows"] == 5
    cings.fit("lora", "--model.pretrained=small", *QLORA[1:], "--trainer.precision=bf16-mixed")
    cings.fit("full", "--model.pretrained=small")
    first = [curves(run)["train/loss"][0] for run in ("lora", "full")]
    assert first[0] == pytest.approx(first[1], rel=0.03)
    cings("export", "--model=lora/export", "--out=merged")
    assert losses("merged").isfinite().all()


def test_the_estimate_knows_the_size():
    folder = tiny.save_model(Path("model"), hidden_size=256, intermediate_size=512)
    source, tuning = (
        ModelSource(str(folder), quantization="nf4"),
        TrainableSpec(Lora(4, 4, 0.0, None)),
    )
    real = load_model(source, source.chat_tokenizer(), torch.float32, tuning=tuning)
    planned = load_meta_model(source, torch.float32, tuning=tuning)
    plain = load_meta_model(ModelSource(str(folder)), torch.float32, tuning=tuning)
    assert stored_bytes(planned) == pytest.approx(stored_bytes(real), rel=0.02)
    assert stored_bytes(planned) < stored_bytes(plain) / 3
    assert count_weights(real) == pytest.approx(count_weights(plain), rel=0.01)


def test_what_cannot_work_is_refused(cings, base_model):
    assert "lora.yaml" in cings.fit("run", QLORA[0], refused=True).err
    sharded = cings.fit("run", *QLORA, "--trainer.strategy=fsdp", refused=True)
    assert "cannot shard quantised" in sharded.err
    file = Path(shutil.copytree(base_model, "other"), "config.json")
    stored = {"quantization_config": {"quant_method": "gptq", "bits": 4}}
    file.write_text(json.dumps(json.loads(file.read_text()) | stored))
    assert "quantised with gptq" in cings.test("run", "--model.pretrained=other", refused=True).err


@pytest.mark.parametrize("bits", [4, 8])
def test_a_config_that_only_claims_to_be_quantised_is_named(cings, base_model, bits):
    file = Path(shutil.copytree(base_model, "other"), "config.json")
    stored = {"quantization_config": {"quant_method": "bitsandbytes", f"load_in_{bits}bit": True}}
    file.write_text(json.dumps(json.loads(file.read_text()) | stored))
    error = cings.test("run", "--model.pretrained=other", refused=True).err
    assert f"other says that it is in {bits} bits, but its weights are not" in error


def test_no_kernel_is_asked_of_the_hub():
    pytest.importorskip("kernels", reason="bitsandbytes asks for one only through `kernels`")
    if not torch.cpu._is_avx512_bf16_supported():
        pytest.skip("bitsandbytes asks for one only on a CPU with bf16")
    program = """
import os, kernels
kernels.get_kernel = lambda *_, **__: os._exit(1)
from cings.models.lora import import_peft
import_peft()
import bitsandbytes
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=REPOSITORY)
