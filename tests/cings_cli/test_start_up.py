"""Commands that need no model never import the libraries that take seconds."""

import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch

from cings_cli.dispatch import tune_libraries
from cings_cli.process import prepare_process
from files import CONFIGS, FACTS, REPOSITORY, write_rows

FIT = ("fit", "--config", CONFIGS / "text_cings.yaml")


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        (
            ("score", "--predictions", "a/eval/qa/predictions.jsonl", "--out", "c"),
            '"accuracy": 100',
        ),
        (("split", "--data", "rows.jsonl", "--out", "parts"), "test.jsonl"),
        (("compare", "a", "b", "--out", "report"), "report.html"),
        ((*FIT, "--data.path", "absent.csv"), "There is no file absent.csv"),
        ((*FIT, "--model.pretrained=./absent"), "There is no model folder ./absent"),
        (
            ("fit", "--config", CONFIGS / "vlm_finetune.yaml"),
            "There is no runs/vlm_pretrain/export",
        ),
    ],
    ids=["score", "split", "compare", "no rows", "no model", "no earlier stage"],
)
def test_no_heavy_library_is_imported(arguments, printed):
    write_rows("rows.jsonl", FACTS)
    for run in "ab":
        write_rows(f"{run}/eval/qa/predictions.jsonl", [{"prediction": "Ana", "answer": "Ana"}])
    command = [sys.executable, "-X", "importtime", REPOSITORY / "run.py", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert printed in done.stdout + done.stderr and "cings.errors" in imported
    assert not imported & {"torch", "transformers", "lightning", "matplotlib", "pandas", "aiohttp"}


def test_a_dry_run_of_jobs_that_were_checked_imports_no_heavy_library(cings):
    study = ("study", "--config=configs/studies/context_side.yaml", "--dry-run")
    first = cings(*study).out
    command = [sys.executable, "-X", "importtime", REPOSITORY / "run.py", *study]
    again = subprocess.run(command, capture_output=True, text=True)
    assert len(again.stdout.splitlines()) == len(first.splitlines()) > 4
    assert "cings.errors" in again.stderr and "torch" not in again.stderr


def test_the_advice_to_train_the_papers_model_says_what_a_laptop_can_do(cings):
    error = cings("fit", "--config", CONFIGS / "vlm_finetune.yaml", refused=True).err
    assert "GPUs of 80 GB" in error and "`make quickstart-vlm`" in error


def test_no_other_framework_is_loaded_although_it_is_installed(cings, tiny_checker, monkeypatch):
    for name in ("jax", "jaxlib", "tensorflow", "numba"):
        Path("installed", name).mkdir(parents=True)
        Path("installed", name, "__init__.py").write_text(
            f"import os; os.write(2, b'{name} loads'); os._exit(1)"
        )
    monkeypatch.setenv("PYTHONPATH", str(Path("installed").resolve()), prepend=os.pathsep)
    checked = ("--scoring.faithfulness=true", "--scoring.checker", tiny_checker)
    cings.fit("run", "--data.validation_size=2", *checked, spawn=True)
    corpus = ("--corpus", write_rows("corpus.jsonl", [{"text": "Ana built Zed."}]), "--index=index")
    cings(
        "retrieve",
        *corpus,
        "--encoder=bm25",
        "--questions",
        cings.data,
        "--out=found.jsonl",
        spawn=True,
    )
    assert Path("run/export").exists() and Path("found.jsonl").exists()


def test_a_path_that_a_later_option_replaces_is_not_refused(cings):
    assert cings.inspect("--data.path=absent.csv", "--data", f"{{path: {cings.data}}}").out


@pytest.mark.parametrize(
    ("users", "spins"),
    [({}, "10000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "ACTIVE"}, None)],
)
def test_idle_threads_soon_sleep_unless_the_user_says_otherwise(users, spins):
    with mock.patch.dict(os.environ, users, clear=True):
        tune_libraries()
        assert os.environ.get("GOMP_SPINCOUNT") == spins


@pytest.fixture
def three_threads_on_one_core(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # which joblib takes as it does a quota
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.mark.usefixtures("three_threads_on_one_core")
@pytest.mark.parametrize(("users", "threads"), [({}, 1), ({"OMP_NUM_THREADS": "3"}, 3)])
def test_there_are_no_more_threads_than_a_quota_grants(users, threads):
    with mock.patch.dict(os.environ, users):
        prepare_process()
    assert torch.get_num_threads() == threads


@pytest.mark.usefixtures("three_threads_on_one_core")
@pytest.mark.parametrize("job", ["faithfulness", "d_f1", "questions"])
def test_a_checker_or_reader_keeps_to_the_quota(cings, judge, tiny_checker, span_reader, job):
    text = "The Arden bridge was built by Ana Okoro in 1901, and it carries two lanes of traffic."
    question, answer = "Who built the Arden bridge?", "Ana Okoro"
    model = ("--reader", span_reader) if job == "d_f1" else ("--checker", tiny_checker)
    if job == "questions":
        judge.reply = lambda request: f"Question: {question} Answer: {answer}"
        corpus = write_rows("corpus.jsonl", [{"text": text}])
        command = ("synthesize", job, "--corpus", corpus, "--out=data", *judge.options)
    else:
        gold = {"question": question, "answers": [answer]}
        row = gold | {"context": text, "prediction": answer}
        row |= {"disambiguations": [gold]} if job == "d_f1" else {}
        command = ("score", "--task", job, "--predictions", write_rows("rows.jsonl", [row]))
    cings(*command, *model)
    assert torch.get_num_threads() == 1


def test_documents_are_indexed_without_torch():
    Path("zed.md").write_text("Ana built Zed.")
    options = ("retrieve", "--corpus=zed.md", "--index=index", "--encoder=bm25")
    command = [sys.executable, "-X", "importtime", REPOSITORY / "run.py", *options]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "1 passages" in said and "docling" in said and "torch._C" not in said
