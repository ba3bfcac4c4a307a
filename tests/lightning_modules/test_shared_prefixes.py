"""Through the command line, sharing prefixes saves tokens and changes no result."""

import re
from pathlib import Path

import pytest

import tiny
from cings.models.language_model import LanguageModel
from cings.models.vision.tower import VisionTower
from command_line import assert_identical_weights, assert_same_run, curves
from faults import signal_at
from files import FACTS, read_rows, write_rows
from tiny_vision import COLOURS, conversation

WHOLE = ("--model.share_prefixes", "false")
LORA = ("--model.lora_rank", 3, "--model.lora_dropout", 0)


@pytest.fixture
def asked(cings):
    """Three long contexts, each before four questions, in steps of eight rows."""
    rows = [
        {
            "question": row["question"],
            "context": f"{context['context']} " * 12,
            "answer": row["answers"][0],
        }
        for row in FACTS[1:]
        for context in FACTS[:3]
    ]
    write_rows("pairs.jsonl", [row | {"rejected": "Cy built it."} for row in rows])
    layout = ("--data.prompt=rag", "--data.group_by=context", "--data.global_batch_size=8")
    return "--data.path", write_rows("rows.jsonl", rows), *layout, "--trainer.max_epochs=2"


@pytest.fixture
def computed(monkeypatch):
    """The tokens of each pass."""
    counts, plain = [], LanguageModel.hidden_states

    def counted(model, inputs, positions, attend):
        counts.append(positions.shape[1])
        return plain(model, inputs, positions, attend)

    monkeypatch.setattr(LanguageModel, "hidden_states", counted)
    return counts


@pytest.mark.parametrize(
    "options",
    [
        (),
        (*LORA, "--model.activation_checkpointing=true", "--model.loss=balanced"),
        ("--model.loss=dpo", "--data.path=pairs.jsonl"),
        ("--data.objective=context_supervised", "--data.micro_batch_tokens=300"),
    ],
    ids=["full", "lora", "pairs", "loss on the prefix"],
)
def test_training(cings, asked, computed, options):
    cings.fit("whole", *asked, *options, *WHOLE)
    whole = sum(computed)
    cings.fit("shared", *asked, *options)
    assert sum(computed) - whole < 0.6 * whole
    assert_same_run("shared", "whole")


def test_with_dropout_only_grouped_rows_share(cings, asked):
    dropout = ("--model.lora_rank=3", "--model.lora_dropout=0.5")
    ungrouped = (*asked, *dropout, "--data.group_by=none")
    cings.fit("whole", *ungrouped, *WHOLE)
    cings.fit("default", *ungrouped)
    assert_identical_weights("default", "whole")
    assert "with shared prefixes" in cings.fit("grouped", *asked, *dropout).err


def test_the_plan_counts_the_tokens_that_are_computed(cings, asked, computed):
    printed = cings.fit("run", *asked, "--trainer.max_epochs=1").err
    (planned,) = re.findall(r"about ([\d,]+) are computed", printed)
    assert int(planned.replace(",", "")) == pytest.approx(sum(computed), rel=0.1)


def test_a_routers_loss_takes_in_the_shared_tokens(cings, asked):
    model = ("--model.pretrained", tiny.save_model(Path("experts"), architecture="mixtral"))
    cings.fit("whole", *asked, *model, *WHOLE)
    cings.fit("shared", *asked, *model)
    assert_same_run("shared", "whole")
    found, wanted = (curves(run)["train/router_loss"] for run in ("shared", "whole"))
    assert found == pytest.approx(wanted, rel=1e-4)


def test_sharded_training(cings, asked):
    cings.fit("whole", *asked, *WHOLE)
    cings.fit("shared", *asked, "--trainer.strategy=fsdp", devices=2)
    assert_same_run("shared", "whole")


def test_a_run_resumes_with_or_without_sharing_but_only_in_its_own_steps(cings, asked):
    cings.fit("plain", *asked)
    for run in ("run", "switched"):
        cings.fit(run, *asked, *signal_at("SIGTERM", 1), refused=True)
    resumed = (*asked, "--ckpt_path=last")
    cings.fit("run", *resumed, "--data.group_by=none", refused=True)
    cings.fit("run", *resumed)
    assert_identical_weights("run", "plain")
    cings.fit("switched", *resumed, *WHOLE)
    assert_same_run("switched", "plain")


def test_an_image_is_encoded_and_read_once_for_all_its_questions(stage_two, computed, monkeypatch):
    chats = [
        conversation(n, f"{colour}.png", f"<image>\n{row['question']}", row["answers"][0])
        for n, row in enumerate(FACTS[1:])
        for colour in COLOURS
    ]
    rows = ("--data.path", write_rows("chats.jsonl", chats), "--data.global_batch_size=4")
    stage_two.fit("whole", *rows, "--data.group_by=image", *WHOLE)
    whole, encoded, encode = sum(computed), [], VisionTower.encode
    monkeypatch.setattr(
        VisionTower, "encode", lambda *args: encoded.append(len(args[1])) or encode(*args)
    )
    stage_two.fit("shared", *rows, "--data.group_by=image")
    assert encoded == [1, 1, 1] and sum(computed) - whole < 0.8 * whole
    assert_same_run("shared", "whole")


def test_answering(cings, trained, asked, computed):
    rows = ("--model.pretrained", trained, *asked[:3])
    cings.test("whole", *rows, *WHOLE)
    prefill = computed[0]
    computed.clear()
    cings.test("shared", *rows)
    assert computed[0] < 0.5 * prefill
    found, wanted = (read_rows(f"{run}/eval/rows/predictions.jsonl") for run in ("shared", "whole"))
    assert found == wanted
