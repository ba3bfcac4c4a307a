"""`fit` ends on a verdict, which the export carries and `export` heeds."""

from pathlib import Path

import pytest

from cings.audit.held_out import HeldOutAudit
from cings.data.examples import Example, Passage, Turn
from cings.judge.options import JudgeOptions
from cings.runs.folder import RunFolder
from cings.runtime.storage import write_text
from cings.scoring.options import ScoringOptions
from command_line import CommandLine
from files import read_json, read_rows, write_rows

ROWS = [
    {"question": f"Who built Zed {n}?", "context": f"Ana built Zed {n}.", "answer": "Ana"}
    for n in range(60)
]
RECIPE = ("--data.validation_size=30", "--data.global_batch_size=5", "--trainer.max_epochs=4")
RECIPE += ("--model.learning_rate=1e-2", "--model.max_new_tokens=8")
RECIPE += ("--trainer.limit_val_batches=0",)
pytestmark = pytest.mark.xdist_group("held_out")


def fit(cings, root, *more, **how):
    return cings.fit(root, *RECIPE, *more, config="text_rag.yaml", **how)


@pytest.fixture(scope="module")
def good(base_model, tmp_path_factory):
    root = tmp_path_factory.mktemp("good")
    cings = CommandLine(base_model, write_rows(root / "rows.jsonl", ROWS))
    return cings, root, fit(cings, root, "--data.cache_dir", root / "cache")


def test_a_run_that_helps_says_so_and_its_card_has_the_scores(good):
    cings, root, outcome = good
    assert "trained beside start: better" in outcome.out
    start, trained = (
        read_rows(root / f"held_out/{one}/eval/answerable/predictions.jsonl")
        for one in ("start", "trained")
    )
    assert len(start) == 30 and [row["question"] for row in start] == [
        row["question"] for row in trained
    ]
    cings("export", "--model", root / "export", "--out=served")
    for card in (root / "export/README.md", Path("served/README.md")):
        assert card.read_text().count("| answerable, 30 rows: accuracy | 0.0 | 100.0 |") == 1


def test_a_worse_model_is_kept_but_not_passed_on_unless_forced(good):
    cings, root, _ = good
    junk = write_rows("junk.jsonl", [row | {"response": "Zed"} for row in ROWS])
    options = ("--model.pretrained", root / "export", "--data.path", junk)
    assert "trained beside start: worse" in fit(cings, "run", *options).out
    for model in ("run/export", "run/checkpoints/last.ckpt"):
        refusal = cings("export", "--model", model, "--out=served", refused=True).err
        assert "accuracy fell from 100.0 to 0.0" in refusal and not Path("served").exists()
    cings("export", "--model=run/export", "--out=served", "--force")
    assert read_json("served/verdict.json")["outcome"] == "worse"

    again = fit(cings, "run", *options, "--ckpt_path=last")
    assert ": worse" in again.out and "Asking the held-out" not in again.err
    fit(cings, "run", *options, "--overwrite", "--audit=false", "--trainer.max_epochs=1")
    assert not (Path("run/held_out").exists() or Path("run/export/verdict.json").exists())


def test_one_rank_audits_an_adapter_that_several_have_trained(good):
    cings, root, _ = good
    brief = ("--model.lora_rank=2", "--trainer.max_epochs=1", "--trainer.strategy=fsdp")
    assert fit(cings, "run", *brief, devices=2).out.count("trained beside start") == 1
    name = "held_out/start/eval/answerable/predictions.jsonl"
    assert read_rows(Path("run", name)) == read_rows(root / name)


def test_a_taught_refusal_within_an_answer_is_none(cings):
    def example(answerable):
        turn = Turn("Who?", (Passage("Ana built Zed."), "Ana" if answerable else "None"))
        return Example("id", (turn,), answers=("Ana",) * answerable, answerable=answerable)

    datasets = HeldOutAudit.datasets_of([example(True), example(False)])
    audit = HeldOutAudit(RunFolder(Path("run")), datasets, ScoringOptions(), JudgeOptions(), 8)
    write_text(Path("run/export/README.md"), "")
    audit.report(lambda: lambda rows: ["None other than Ana."], lambda: lambda rows: ["none."])
    for run, rate in (("start", 0), ("trained", 100)):
        scores = read_json(f"run/held_out/{run}/metrics.json")
        assert scores["answerable"]["false_refusals"] == rate
        assert scores["unanswerable"]["correct_refusals"] == rate


def test_without_held_out_passages_it_says_so_before_training(cings):
    error = fit(cings, "run", "--data.validation_size=0", "--trainer.max_epochs=1").err
    assert "nothing will show whether training helped" in error
    assert not Path("run/export/verdict.json").exists()
