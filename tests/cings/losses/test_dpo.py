import json
import math
from pathlib import Path

import pytest

import tiny
from command_line import CommandLine, assert_identical_weights, assert_same_run, curves
from faults import signal_at
from files import FACTS, read_json, write_rows

WRONG = ["Bo", "Ana built it.", "1", "Zed is in France", "Zed"]
PAIRS = [row | {"rejected": wrong} for row, wrong in zip(FACTS, WRONG, strict=True)]
STEPS = ("--trainer.max_epochs", 2, "--model.learning_rate", 1e-4, "--model.warmup_ratio", 0)
LORA = ("--model.lora_rank", 3)


@pytest.fixture
def fit(base_model):
    cings = CommandLine(base_model, write_rows("pairs.jsonl", PAIRS))
    return lambda root, *more, **how: cings.fit(
        root, *STEPS, *more, config="text_facttune.yaml", **how
    )


def test_losses_and_gradient_norms_equal_trls(fit, base_model):
    from datasets import Dataset
    from trl import DPOConfig, DPOTrainer

    def said(role, text):
        return [{"role": role, "content": text}]

    rows = [
        {
            "prompt": said("user", row["question"]),
            "chosen": said("assistant", row["answers"][0]),
            "rejected": said("assistant", row["rejected"]),
        }
        for row in PAIRS
    ]
    settings = DPOConfig(
        "trl",
        beta=0.3,
        per_device_train_batch_size=len(rows),
        num_train_epochs=4,
        optim="rmsprop",
        learning_rate=1e-4,
        lr_scheduler_type="constant",
        max_grad_norm=10,
        logging_steps=1,
        save_strategy="no",
        use_cpu=True,
        bf16=False,
    )
    trainer = DPOTrainer(str(base_model), args=settings, train_dataset=Dataset.from_list(rows))
    trainer.train()
    whole = ("--data.global_batch_size", len(rows), "--data.micro_batch_tokens", 120)
    fit("run", *whole, "--trainer.max_epochs", 4, "--model.beta", 0.3)

    ours = curves("run")
    assert ours["train/loss"][0] == pytest.approx(math.log(2)) and ours["train/loss"][-1] < 0.5
    for tag, key in (
        ("loss", "loss"),
        ("grad_norm", "grad_norm"),
        ("reward_margin", "rewards/margins"),
    ):
        theirs = [step[key] for step in trainer.state.log_history if key in step]
        assert ours[f"train/{tag}"] == pytest.approx(theirs, rel=1e-4, abs=1e-5), tag


@pytest.mark.parametrize(
    ("strategy", "method"), [("ddp", ()), ("fsdp", ()), ("fsdp", LORA)], ids=["ddp", "fsdp", "lora"]
)
def test_processes_share_the_pairs_out_with_one_result(fit, strategy, method):
    # In steps of 4 pairs and 1, one process has no pair in the second.
    common = ("--data.global_batch_size", 4, "--data.objective", "cings", *method)
    fit("alone", *common)
    fit(
        "shared", *common, "--trainer.strategy", strategy, "--data.micro_batch_tokens", 1, devices=2
    )
    assert_same_run("shared", "alone")


def test_a_resumed_run_keeps_the_reference_of_its_start(fit, cings):
    held = ("--data.validation_size", 1, "--model.max_new_tokens", 2)
    fit("unbroken", *held)
    fit("run", *held, *signal_at("SIGTERM", 3), refused=True)
    assert (
        "--model.beta 0.1, not 0.2"
        in fit("run", *held, "--ckpt_path", "last", "--model.beta", 0.2, refused=True).err
    )
    fit("run", *held, "--ckpt_path", "last")
    assert_identical_weights("run", "unbroken")
    cings("export", "--model", "run/checkpoints/last.ckpt", "--out", "other/export")
    assert_identical_weights("other", "unbroken")
    assert read_json("other/export/cings.json")["training"]["objective"] == "dpo"


def test_dropout_does_not_blur_the_margins(fit):
    fit("run", "--model.pretrained", tiny.save_model(Path("model"), architecture="gpt2"), *LORA)
    assert curves("run")["train/loss"][0] == pytest.approx(math.log(2))


def test_conflict_rows_prefer_the_original_and_other_rows_are_counted(cings):
    swapped = {
        "question": "Who?",
        "context": "Bo did.",
        "answers": ["Bo"],
        "original_answers": ["Ana"],
    }
    rows = write_rows("rows.jsonl", [swapped, FACTS[0], FACTS[1] | {"rejected": "Bo"}])
    config = ("--data_class", "datamodules.PreferenceDataModule", "--data.path", rows)
    seen = cings.inspect(*config, "--json")
    spans = json.loads(seen.out)["spans"]
    assert [span["text"] for span in spans if span["loss"]] == ["Ana<|eot_id|>", "Bo<|eot_id|>"]
    assert "context" not in {span["role"] for span in spans}
    assert (
        "1 dropped, it has no 'rejected'" in seen.err and "1 dropped, its two responses" in seen.err
    )


def test_dpo_is_also_a_loss_of_the_text_module_and_pairs_need_it(fit, cings):
    fit("module")
    plain = ("--data.path", "pairs.jsonl", "--data.objective", "standard")
    same = ("--model.schedule", "constant", "--trainer.gradient_clip_val", 10)
    cings.fit("loss", *STEPS, *plain, *same, "--model.loss=dpo", "--model.optimizer=rmsprop")
    assert curves("loss")["train/loss"] == curves("module")["train/loss"]
    paired = ("--data_class", "datamodules.PreferenceDataModule", "--data.path", "pairs.jsonl")
    assert "Pairs need DPO" in cings.fit("other", *paired, refused=True).err
