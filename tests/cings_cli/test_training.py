"""`fit` computes what the plain formula says, however the work is divided."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModelForCausalLM

import tiny
from cings.data.source import DataSource
from cings.layout.roles import Role
from command_line import assert_same_run, curves, stored_weights, weights
from files import FACTS, read_json, write_rows

ONE_STEP = ("--data.global_batch_size", 5)
LORA = ("--model.lora_rank", 4)


@pytest.mark.parametrize(
    ("objective", "roles"),
    [
        ("standard", [Role.RESPONSE]),
        ("cings", [Role.RESPONSE]),
        ("context_supervised", [Role.RESPONSE, Role.CONTEXT]),
    ],
)
def test_loss_and_gradient_equal_those_of_one_padded_batch(cings, objective, roles):
    cings.fit("run", *ONE_STEP, "--data.micro_batch_tokens", 1, config=f"text_{objective}.yaml")

    examples, _ = DataSource(str(cings.data)).read(["train"])
    if objective == "standard":
        examples = [example.without_context() for example in examples]
    rows = list(tiny.chat_tokenizer("llama3").training_rows(examples, 512))
    ids, role = (
        torch.nn.utils.rnn.pad_sequence([torch.tensor(row[part]).long() for row in rows], True)
        for part in (0, 1)
    )
    network = AutoModelForCausalLM.from_pretrained(cings.model)
    loss = network(ids, labels=ids.where(torch.isin(role, torch.tensor(roles)), -100)).loss
    norm = torch.nn.utils.get_total_norm(torch.autograd.grad(loss, list(network.parameters())))
    assert curves("run")["train/loss"] == pytest.approx([loss.item()], rel=1e-5)
    assert curves("run")["train/grad_norm"] == pytest.approx([norm.item()], rel=1e-4)


@pytest.mark.parametrize("method", [(), (*LORA, "--model.lora_dropout", 0)], ids=["full", "lora"])
@pytest.mark.parametrize(
    "division",
    [
        ("--data.micro_batch_tokens", 1),
        ("--model.packed", "false"),
        ("--model.activation_checkpointing", "true"),
    ],
    ids=["accumulated", "padded", "checkpointed"],
)
def test_dividing_the_work_changes_nothing(cings, method, division):
    steps = ("--data.global_batch_size", 4, "--trainer.max_epochs", 2)
    common = (*method, *steps, "--trainer.gradient_clip_val", 1)
    cings.fit("whole", *common)
    cings.fit("divided", *common, *division)
    assert_same_run("divided", "whole")


@pytest.mark.parametrize(
    ("options", "factors"),
    [
        ((), [1, 1, 1, 0.85, 0.85, 0.85]),
        (("--model.schedule", "constant", "--model.warmup_ratio", 0.3), [0.5, 1, 1, 1, 1, 1]),
        (("--model.schedule", "linear"), [1 - step / 6 for step in range(6)]),
        (("--model.schedule", "cosine"), [math.cos(math.pi * s / 12) ** 2 for s in range(6)]),
    ],
)
def test_the_rate_follows_its_formula_at_each_optimizer_step(cings, options, factors):
    cings.fit("run", "--trainer.max_epochs", 2, "--data.micro_batch_tokens", 1, *options)
    assert curves("run")["train/learning_rate"] == pytest.approx([1e-3 * f for f in factors])


def test_dropout_is_on_from_the_first_step(cings):
    model = tiny.save_model(Path("dropping"), attention_dropout=0.5)
    cings.fit("with", *ONE_STEP, "--model.pretrained", model)
    cings.fit("without", *ONE_STEP)
    assert curves("with")["train/loss"] != pytest.approx(curves("without")["train/loss"], rel=1e-4)


def test_small_steps_are_not_rounded_away_in_bf16(cings):
    folder = tiny.save_model(Path("half"))
    AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).save_pretrained(folder)
    small = ("--model.learning_rate", 2e-5, "--trainer.precision", "bf16-mixed")
    cings.fit("run", *ONE_STEP, *small, "--model.pretrained", folder)
    moved = (weights("run")["model.norm.weight"] - 1).abs()
    torch.testing.assert_close(moved, torch.full_like(moved, 2e-5), rtol=0.02, atol=0)


@pytest.mark.parametrize("precision", ["32", "bf16-mixed"])
def test_every_adapter_trains_behind_checkpointed_frozen_layers(cings, precision):
    options = (*LORA, "--model.activation_checkpointing", "true", "--trainer.precision", precision)
    cings.fit("start", *options, "--model.learning_rate", 0)
    cings.fit("run", *options)
    before, after = weights("start"), weights("run")
    assert sum("lora_" in name for name in after) == 2 * 7 * 2  # layers, projections, A and B
    assert not [name for name in after if torch.equal(before[name], after[name])]
    assert {tensor.dtype for name, tensor in after.items() if "lora_" in name} == {torch.float32}
    stored = stored_weights("run")
    assert all("lora_" in name or "trainable_tokens" in name for name in stored)


def test_a_non_finite_loss_stops_the_run_and_names_the_row(cings):
    folder = tiny.save_model(Path("poisoned"))
    state = load_file(folder / "model.safetensors")
    state["model.embed_tokens.weight"][tiny.tokenizer("llama3").convert_tokens_to_ids("~")] = (
        math.nan
    )
    save_file(state, folder / "model.safetensors")
    rows = write_rows("rows.jsonl", [*FACTS, FACTS[0] | {"id": "odd", "context": "~"}])
    options = ("--model.pretrained", folder, "--data.path", rows, "--data.global_batch_size", 6)
    error = cings.fit("run", *options, refused=True).err
    assert "The loss is not finite at step 1" in error
    assert error.endswith("The rows: rows.jsonl, line 6 (id odd)\n")
    assert not Path("run/export").exists()


def test_tensorboard_shows_training_and_validation(cings):
    outcome = cings.fit("run", "--data.validation_size", 1, "--trainer.max_epochs", 2)
    training = ("loss", "learning_rate", "grad_norm", "tokens_per_second", "peak_memory_gb")
    logged = curves("run")
    assert all(len(logged[f"train/{n}"]) == 4 and min(logged[f"train/{n}"]) > 0 for n in training)
    assert all(len(logged[f"val/{n}"]) == 2 for n in ("loss", "accuracy", "exact_match", "f1"))
    samples = EventAccumulator("run/tensorboard").Reload().Tensors("val/samples/text_summary")
    assert b"question: Wh" in samples[-1].tensor_proto.string_val[0]
    assert "tokens/s=" in outcome.err
    assert read_json("run/export/cings.json")["training"]["rows"] == 4


def test_validate_gives_the_loss_that_training_starts_from(cings):
    cings.fit("run", *ONE_STEP)
    scores = cings.test("check", stage="validate").json
    assert [scores["val/loss"]] == pytest.approx(curves("run")["train/loss"], rel=1e-5)


def test_the_plan_counts_what_is_then_trained(cings):
    printed = cings.fit("run", *LORA, "--trainer.max_epochs", 2).err
    examples, _ = DataSource(str(cings.data)).read(["train"])
    roles = np.concatenate(
        [r.roles for r in tiny.chat_tokenizer("llama3").training_rows(examples, 512)]
    )
    assert f"rows       {len(FACTS)}\n" in printed
    assert f"{len(roles)} in an epoch, {np.mean(roles == Role.RESPONSE):.1%} of them" in printed
    assert f"Trained on {2 * len(roles):,} tokens" in printed
    assert f"steps      {len(curves('run')['train/loss'])}\n" in printed
    adapters = sum(weight.numel() for weight in weights("run").values())
    assert f"trainable  {adapters:,} of" in printed


def test_the_saved_config_repeats_the_run(cings):
    cings.fit("run", "--seed_everything", 5, "--data.context_side", "input", *LORA)
    cings("fit", "--config", "run/config.yaml", "--trainer.default_root_dir", "again")
    assert_same_run("again", "run")
