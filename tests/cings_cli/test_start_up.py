"""Commands that need no model never import the libraries that take seconds."""

import os
import subprocess
import sys
from unittest import mock

import pytest
import torch

from cings_cli.environment import tune_libraries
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


@pytest.mark.parametrize(("users", "threads"), [({}, 1), ({"OMP_NUM_THREADS": "3"}, 3)])
def test_there_are_no_more_threads_than_a_quota_grants(users, threads):
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    with mock.patch.dict(os.environ, {"LOKY_MAX_CPU_COUNT": "1", **users}, clear=True):
        prepare_process()
    found = torch.get_num_threads()
    torch.set_num_threads(before)
    assert found == threads
