"""From a user's rows, by `synthesize claims` and `fit`, to a checker of their own."""

import random
from pathlib import Path

import pytest
from transformers import AutoConfig, AutoModel

import tiny
from cings import Checker
from command_line import curves
from files import CONFIGS, read_rows, write_rows


def labelled(count, with_spans):
    """Whatever is said of Paris is unsupported."""
    chance = random.Random(0)
    for number in range(count):
        context = " ".join(chance.choices(["Zed", "was", "built", "opened", "in", "France"], k=8))
        said = f"{chance.choice(['Ana', 'Bo', 'Cy'])} built {'Paris' if number % 2 else 'Zed'}."
        spans = [{"start": len(said) - 6, "end": len(said) - 1}] * (number % 2)
        label = {"spans": spans} if with_spans else {"supported": not spans}
        yield {"question": "Who built it?", "context": context, "response": said, **label}


@pytest.fixture
def fit(cings):
    encoder = tiny.save_bert(Path("encoder"))

    def run(root, *more, rows=None, **how):
        path = write_rows("rows.jsonl", rows or list(labelled(60, with_spans=True)))
        inputs = ("--model.pretrained", encoder, "--data.path", path, "--model.learning_rate=1e-2")
        exact = ("--trainer.accelerator=cpu", "--trainer.precision=32")
        config = ("--config", CONFIGS / "checker.yaml", "--trainer.default_root_dir", root)
        return cings("fit", *config, *inputs, *exact, *more, **how)

    return run


@pytest.mark.parametrize("with_spans", [True, False])
def test_an_encoder_learns_from_spans_or_from_labels_alone(fit, with_spans):
    *rows, right, wrong = labelled(62, with_spans)
    fit("run", "--trainer.max_epochs=8", rows=rows)
    assert curves("run")["val/accuracy"][-1] == 100
    for row, marked in ((right, []), (wrong, ["Paris"])):
        found = Checker("run/export").check(row["response"], row["context"], row["question"])
        assert found.supported == (not marked)
        assert (
            not with_spans
            or [row["response"][one.start : one.end] for one in found.spans] == marked
        )


def test_training_goes_on_from_a_checker_and_keeps_its_frozen_layers(fit):
    fit("first", "--trainer.max_epochs=4")
    fit(
        "second",
        "--model.pretrained=first/export",
        "--model.frozen_layers=1",
        "--model.learning_rate=0",
    )
    first, second = (
        Checker(f"{run}/export").check("Bo built Paris.", "Zed") for run in ("first", "second")
    )
    assert first.spans == second.spans != ()


def test_modernbert_keeps_the_head_that_it_was_trained_with(fit):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    tokens = dict.fromkeys((f"{one}_token_id" for one in ("pad", "bos", "eos", "cls", "sep")), 0)
    config = AutoConfig.for_model(
        "modernbert", vocab_size=99, num_hidden_layers=2, **sizes, **tokens
    )
    AutoModel.from_config(config).save_pretrained("encoder")
    fit("run", "--trainer.max_epochs=8")
    found = Checker("run/export").check_many(["Bo built Zed.", "Bo built Paris."], ["Zed"] * 2)
    assert [one.supported for one in found] == [True, False]


def test_a_resumed_run_and_a_sharded_one_are_the_plain_one(fit):
    fit("plain", "--checkpoints.every_steps=1", "--checkpoints.keep=9")
    fit("sharded", "--trainer.strategy=fsdp", devices=2)
    assert curves("sharded")["train/loss"] == pytest.approx(curves("plain")["train/loss"], rel=1e-3)
    fit("resumed", "--ckpt_path=plain/checkpoints/step-2.ckpt")
    assert curves("resumed")["train/loss"] == pytest.approx(curves("plain")["train/loss"][2:])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "line 2: "),
        ({"spans": [{"start": 2, "end": 99}]}, "line 2, spans[0]: 2 to 99 is no place"),
        ({"spans": [{"start": 0, "end": 2}], "supported": True}, "and yet has unsupported"),
        ({"supported": "perhaps"}, "should be true or false"),
        ({"supported": True}, "needs both supported and unsupported"),
    ],
)
def test_a_bad_label_is_named_before_anything_is_written(fit, fields, message):
    row = {"context": "Zed", "response": "Ana built it."}
    assert message in fit("run", rows=[row | {"supported": True}, row | fields], refused=True).err
    assert not Path("run").exists()


def test_rows_that_cannot_teach_are_counted(fit):
    more = [{"context": "Zed " * 600, "response": "Ana"}, {"context": "Zed", "response": "Thanks!"}]
    printed = fit("run", rows=[*labelled(4, True), *(one | {"spans": []} for one in more)]).err
    assert "4 rows kept" in printed and "too long for one window of 512 tokens: line 5" in printed


def test_claims_are_right_answers_and_their_flawed_twins(cings, fit):
    towns = ["Arden", "Brill", "Corve", "Dunmow", "Elstow", "Foxton", "Goring", "Hexham"]
    trades = [
        "bakes rye loaves",
        "mends copper kettles",
        "sells woollen socks",
        "breeds grey geese",
    ]
    rows = [
        {
            "question": f"When did the shop in {town} open?",
            "context": f"The {town} shop was opened in {1801 + 7 * n}. Its owner {trades[n % 4]}.",
            "response": f"It was opened in {1801 + 7 * n}.",
        }
        for n, town in enumerate(towns * 5)
    ]
    data = write_rows("own.jsonl", [*rows, {"question": "Who?", "response": "Nobody."}])
    report = cings("synthesize", "claims", "--data", data, "--out=data").json
    assert report["lost"] == {"the row has no passage": 1} and len(report["by_kind"]) >= 5
    made, right = (
        read_rows("data/claims.jsonl"),
        {(one["context"], one["response"]) for one in rows},
    )
    assert sum(one["supported"] for one in made) == len(rows) == len(made) / 2
    for one in made:
        (passage,) = one["context"]
        assert (
            ((passage["text"], one["response"]) in right) == one["supported"] == (not one["spans"])
        )
        for span in one["spans"]:
            assert one["response"][span["start"] : span["end"]] not in passage["text"]
    assert "80 rows kept" in fit("run", "--data.path=data/claims.jsonl").err
