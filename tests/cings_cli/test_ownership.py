"""One command owns a folder at a time, and results never pass for those of other weights."""

import shutil
import time
from pathlib import Path

import pytest

import tiny
from faults import signal_at
from files import CONFIGS, read_json, read_rows, write_rows

BUSY = "Another command is working in"


def stopped(job, lock):
    """The job, once it holds its lock. It then stops itself at its first step."""
    deadline = time.monotonic() + 120
    while not Path(lock).exists():
        assert time.monotonic() < deadline and job.processes[0].is_alive()
        time.sleep(0.05)
    return job


def hidden(folder):
    return [path.name for path in Path(folder).rglob(".*") if path.name != ".metrics.lock"]


def test_a_second_test_is_refused_until_the_first_is_killed(cings, trained):
    first = cings.test("run", *signal_at("SIGSTOP", 1), wait=False)
    stopped(first, "run/.eval-facts.cings-lock")
    other = ("--model.pretrained", trained, "--overwrite")
    try:
        assert BUSY in cings.test("run", *other, refused=True).err
        assert BUSY in cings.test("run", *other, nodes=2, refused=True).err
        assert BUSY in cings.fit("run", "--overwrite", refused=True).err
        cings.test("run", *other, "--data.name", "another")
    finally:
        first.kill()
        first.wait()
    assert cings.test("run", *other).json["facts"]["accuracy"] == 100
    assert not hidden("run")


def test_training_on_two_ranks_owns_its_whole_folder(cings):
    first = cings.fit("run", *signal_at("SIGSTOP", 1), devices=2, wait=False)
    stopped(first, "run/.cings-lock")
    said = write_rows("said.jsonl", [{"prediction": "Ana", "answer": "Ana"}])
    try:
        assert BUSY in cings.fit("run", "--overwrite", refused=True).err
        assert BUSY in cings.test("run", refused=True).err
        assert BUSY in cings("score", "--predictions", said, "--out", "run", refused=True).err
    finally:
        first.kill()
        first.wait()


def test_resuming_refuses_a_model_that_the_checkpoint_would_overrule(cings):
    cings.fit("run")
    more = ("--ckpt_path", "last", "--trainer.max_epochs", 2)
    other = ("--model.pretrained", tiny.save_model(Path("other")))
    assert "not other" in cings.fit("run", *more, *other, refused=True).err
    lora = ("--config", CONFIGS / "lora.yaml")
    assert "--model.lora_rank 0, not 16" in cings.fit("run", *more, *lora, refused=True).err
    assert "Its own options are used" in cings.test("run", *more[:2], *other).err


def test_answers_stay_with_the_step_that_gave_them(cings):
    exported = ("--model.pretrained", "run/export")
    cings.fit("run")
    cings.test("run", *exported)
    cings.test(None, *exported, "--model.decoder", "cad")
    cings.test("base")
    cings.fit("run", "--ckpt_path", "last", "--trainer.max_epochs", 2)
    assert all(read_json(f"{run}/metrics.json")["facts"]["stale"] for run in ("run", "run/cad"))
    shown = cings("compare", "base", "run", "--out", "report").out
    assert "weights of step 3, not its export of step 6" in shown
    assert read_json("report/report.json")["runs"]["run"]["training"]["steps"] == 3

    Path("run/eval/facts/map-9.png").touch()
    cings.test("run", *exported, "--overwrite")
    assert "stale" not in read_json("run/metrics.json")["facts"]
    assert "weights of step" not in cings("compare", "base", "run").out
    assert not Path("run/eval/facts/map-9.png").exists()
    cings.fit("run", "--overwrite")
    assert not Path("run/cad").exists()


def test_an_adapters_answers_are_tied_to_its_base_model(cings):
    shutil.copytree(cings.model, "base")
    cings.fit("run", "--model.pretrained", "base", "--config", CONFIGS / "lora.yaml")
    cings.test("run", "--model.pretrained", "run/export")
    Path("base/model.safetensors").touch()
    again = cings.test("run", "--model.pretrained", "run/export", refused=True)
    assert "changed: base_model" in again.err


def test_export_clears_what_a_killed_one_left(cings, trained):
    write_rows(".merged.0123456789ab.draft/model.safetensors", [])
    cings("export", "--model", trained, "--out", "merged")
    assert not list(Path().glob(".merged*"))


def test_replaced_data_leaves_no_file_of_the_earlier_run(cings):
    rows = [{"question": f"q{n}", "context": f"p{n}", "answer": "a"} for n in range(10)]
    split = ("split", "--data", write_rows("rows.jsonl", rows), "--out", "parts")
    cings(*split, "--validation", 2)
    Path("parts/notes.txt").touch()
    cings(*split, "--overwrite")
    assert {path.name for path in Path("parts").iterdir()} == {
        "train.jsonl",
        "test.jsonl",
        "notes.txt",
    }

    for count in (5, 3):
        counts = ("--train_images", count, "--test_images", count)
        cings("synthesize", "shapes", "--out", "shapes", *counts, "--overwrite")
    assert len(list(Path("shapes/images").iterdir())) == 6


def test_split_passes_on_retrieved_passages_and_images_and_counts_blank_answers(cings):
    rows = [
        {"question": f"q{n}", "context": f"p{n}", "ctxs": ["r"], "image": f"{n}.png"}
        for n in range(4)
    ]
    write_rows("rows.jsonl", [rows[0], *(row | {"answers": ["a"]} for row in rows[1:])])
    assert "1 dropped" in cings("split", "--data", "rows.jsonl", "--out", "parts").err
    (row,) = read_rows("parts/test.jsonl")
    assert row["ctxs"] == [{"text": "r", "title": ""}]
    assert row["image"] == f"{row['question'][1]}.png"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--trainer.val_check_interval", 99, "--data.validation_size", 1), "val_check_interval"),
        (("--trainer.limit_train_batches", 0.01), "limit_train_batches"),
        (("--trainer.check_val_every_n_epoch", 0), "check_val_every_n_epoch must be above 0"),
        (("--seed_everything", -1), "--seed_everything must be from 0"),
        (("--config", "twice.yaml"), "a key is repeated: model"),
        (("--data.encoding", "hex"), "no text encoding"),
        (("--data.context_pattern", "(a"), "--data.context_pattern cannot be used"),
    ],
)
def test_a_bad_option_gives_its_cause(cings, options, cause):
    Path("twice.yaml").write_text("model:\n  lora_rank: 2\nmodel:\n  learning_rate: 0.1\n")
    assert cause in cings.fit("run", *options, refused=True).err


def test_resuming_with_fewer_epochs_than_have_run_gives_its_cause(cings):
    cings.fit("run", "--trainer.max_epochs", 3)
    assert "max_epochs" in cings.fit("run", "--ckpt_path", "last", refused=True).err


def test_a_full_disk_gives_one_line(cings, trained, monkeypatch):
    """Whatever is written to /dev/full meets a full disk."""
    if not Path("/dev/full").exists():
        pytest.skip("no /dev/full")

    def save_to_full_disk(tensors, _path, **options):
        Path("/dev/full").write_bytes(b"weights")

    monkeypatch.setattr("transformers.modeling_utils.safe_save_file", save_to_full_disk)
    refusal = cings("export", "--model", trained, "--out", "merged", refused=True).err
    assert refusal == "error: Cannot write merged: its disk is full.\n"
    monkeypatch.setattr("tempfile.TemporaryFile", lambda: Path("/dev/full").open("wb"))  # noqa: SIM115
    assert "Set TMPDIR to another" in cings.inspect(refused=True).err
