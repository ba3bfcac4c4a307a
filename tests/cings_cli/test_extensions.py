"""The examples of docs/guides/extending.md, as a user outside the repository would save them."""

import json
import re
from pathlib import Path

import pytest

from cings.losses import Role
from command_line import assert_same_run, curves
from datamodules import TextDataModule
from files import REPOSITORY, read_json, read_rows, write_rows
from judge_server import material_of

PAGE = (REPOSITORY / "docs/guides/extending.md").read_text()
METRIC = ("--metrics", "[quoting.py:quotes_context]")


@pytest.fixture(autouse=True)
def examples(cings):
    for code, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", PAGE, re.DOTALL):
        Path(name).write_text(code)
    Path("faq.txt").write_text("Who built Zed?\nAna built Zed.\nAna\n\nWhen?\nIn 1901.\n1901\n")


def test_all_three_work_from_one_config(cings):
    def answers(root, *more):
        cings.test(root, "--config", "mine.yaml", "--model.max_new_tokens", 3, *more)
        return read_rows(f"{root}/eval/faq.txt/predictions.jsonl")

    copied = answers("copied", "--model.decoder_options", "{bonus: 1000}")
    assert [(row["question"], row["context"], row["answers"]) for row in copied] == [
        ("Who built Zed?", ["Ana built Zed."], ["Ana"]),
        ("When?", ["In 1901."], ["1901"]),
    ]
    plain = ("--model.decoder", "greedy", "--model.decoder_options", "null")
    assert answers("idle", "--model.decoder_options", "{bonus: 0}") == answers("plain", *plain)
    assert answers("plain", *plain) != copied
    assert all("quotes_context" in row["own_metrics"] for row in answers("plain", *plain))


def test_answers_are_not_continued_by_a_changed_decoder(cings):
    cings.test("run", "--model.decoder", "copying.py:Copying", "--model.max_new_tokens", 1)
    Path("copying.py").write_text(Path("copying.py").read_text().replace("+=", "-="))
    again = ("--model.decoder", "copying.py:Copying", "--model.max_new_tokens", 1)
    assert "changed: decoder_code" in cings.test("run", *again, refused=True).err


def test_a_metric_skips_rows_and_is_compared_without_its_code(cings):
    for run, said in {"a": ["x", "y", "y", "y", ""], "b": ["x", "x", "x", "y", ""]}.items():
        rows = [{"prediction": one, "answers": ["z"], "context": ["x"]} for one in said]
        write_rows(f"{run}.jsonl", rows)
        scores = cings("score", "--predictions", f"{run}.jsonl", "--out", run, *METRIC).json
    assert scores["quotes_context"] == 75
    Path("quoting.py").unlink()
    assert "quotes context" in cings("compare", "a", "b", "--out", "report").out
    found = read_json("report/report.json")["datasets"]["accuracy"]["differences"]["b"]
    assert found["quotes_context"]["difference"] == pytest.approx(50)


WEIGHTED = ("--model.loss", "weighted.py:WeightedContext")


@pytest.mark.parametrize(("weight", "objective"), [(0, "cings"), (1, "context_supervised")])
def test_the_weighted_loss_is_each_objective_at_its_ends(cings, weight, objective):
    cings.fit("weighted", *WEIGHTED, "--model.loss_options", f"{{weight: {weight}}}")
    cings.fit("plain", "--data.objective", objective)
    assert_same_run("weighted", "plain")


def test_a_weight_of_a_tenth_on_the_context(cings):
    def first_step(root, *options, **how):
        cings.fit(root, "--data.global_batch_size", 5, *options, **how)
        return curves(root)["train/loss"][0]

    def targets(*options):
        rows = cings.inspect("--json", *options).out.splitlines()
        spans = (span for row in rows for span in json.loads(row)["spans"] if span["loss"])
        return {span["role"] for span in spans}

    data = TextDataModule(cings.data, objective="context_supervised").connect(cings.model)
    data.setup("fit")
    (step,) = data.train_dataloader()
    context, response = (step.targets_by_role[role] for role in (Role.CONTEXT, Role.RESPONSE))
    on_response = response * first_step("response")
    on_both = (context + response) * first_step("both", "--data.objective", "context_supervised")
    wanted = (on_response + 0.1 * (on_both - on_response)) / (response + 0.1 * context)
    assert first_step("weighted", *WEIGHTED) == pytest.approx(wanted, rel=1e-5)
    first_step("shared", *WEIGHTED, "--data.micro_batch_tokens", 1, devices=2)
    assert_same_run("shared", "weighted")
    assert targets(*WEIGHTED) == {"context", "response"}
    error = cings.fit(
        "weighted", "--data.global_batch_size", 5, "--ckpt_path", "last", refused=True
    )
    assert "--model.loss WeightedContext, not cross_entropy" in error.err


@pytest.mark.parametrize("packed", ["true", "false"])
def test_a_loss_can_ask_for_a_vlms_logits(stage_two, packed):
    Path("logits.py").write_text(
        "from cings.losses import Loss\n"
        "def surprise(logits, targets):\n"
        "    return -logits.log_softmax(-1).gather(1, targets[:, None])[:, 0]\n"
        "class Mine(Loss):\n"
        "    def __call__(self, model, batch):\n"
        "        self.report('twice', 2 * (terms := model(batch, surprise)))\n"
        "        return terms\n"
    )
    stage_two.fit("mine", "--model.loss", "logits.py:Mine", "--model.packed", packed)
    stage_two.fit("plain")
    assert_same_run("mine", "plain")
    assert curves("mine")["train/twice"] == pytest.approx(
        [2 * x for x in curves("plain")["train/loss"]]
    )


def test_a_metric_can_ask_the_judge(cings, judge):
    judge.reply = lambda request: "Yes." if "please" in material_of(request)["answer"] else "No."
    said = ("Ana, please.", "Ana.", "Bo.", "Cy.")
    rows = write_rows("rows.jsonl", [{"prediction": one, "answers": ["Ana"]} for one in said])
    command = ("score", "--predictions", rows, "--metrics", "[judged.py:Polite]")
    assert "needs a judge" in cings(*command, refused=True).err
    assert cings(*command, *judge.options).json["polite"] == 25


@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("--data.format", "absent.py:read", "Cannot import absent.py:read"),
        ("--data.format", "faq.py", "FILE.py:NAME"),
        ("--data.format", "bad.py:rows", "row 2: no column 'instruction'"),
        ("--model.decoder", "faq.py:read", "must be a cings.decoding.Decoder"),
        ("--model.loss", "faq.py:read", "must be a cings.losses.Loss"),
        ("--model.loss", "focal", "must be one of cross_entropy, balanced, dpo"),
        ("--scoring.metrics", "[bad.py:f1]", "'f1' is taken"),
        ("--scoring.metrics", "[bad.py:length]", "gave 7 for the row"),
    ],
)
def test_a_wrong_extension_is_explained(cings, flag, value, message):
    Path("bad.py").write_text(
        "def rows(path): return [{'question': 'Who?', 'answer': 'Ana'}, {}]\n"
        "def length(row): return 7\n"
        "def f1(row): return 1\n"
    )
    assert message in cings.test("run", flag, value, "--model.max_new_tokens", 1, refused=True).err
