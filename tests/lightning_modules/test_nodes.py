"""What goes wrong on GPU nodes and under SLURM, as far as a CPU can show it."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from cings.models.repository import Repository
from cings.models.source import ModelSource
from command_line import assert_same_run, curves
from files import REPOSITORY
from processes import SLURM


def test_max_steps_needs_no_max_epochs(cings):
    steps = ("--trainer.max_steps", 5, "--model.schedule", "epoch_decay")
    cings.fit("run", *steps, "--trainer.max_epochs", "null")
    cings.fit("bounded", *steps, "--trainer.max_epochs", 2)
    assert curves("run")["train/learning_rate"] == pytest.approx([1e-3] * 3 + [8.5e-4] * 2)
    assert_same_run("run", "bounded")


def test_eval_mode_swaps_in_no_kernels_from_the_hub(base_model, monkeypatch):
    """transformers would do so only for a GPU, so the test watches the call that decides."""
    calls = []
    monkeypatch.setattr("transformers.modeling_utils.kernelize", lambda *a, **k: calls.append(k))
    network = ModelSource(str(base_model)).load_network(torch.float32)
    network.train().eval()
    assert calls == []


def export_slowly(rank):
    from lightning_modules import TextModule

    export = TextModule.export
    if rank == 0:
        TextModule.export = lambda *arguments: (time.sleep(2), export(*arguments))


def test_no_rank_ends_before_the_export_is_written(cings):
    job = cings.fit("run", devices=2, prepare=export_slowly, wait=False)
    job.processes[1].join(120)
    is_written = Path("run/export/cings.json").exists()
    assert job.wait()[0] == 0 and is_written


_FAILING_RANK = """
import atexit, time, torch.distributed as dist
from types import SimpleNamespace
from cings_cli.stages import explaining_failures

dist.is_initialized, dist.get_backend = (lambda: True), (lambda: "nccl")
atexit.register(time.sleep, 600)  # as NCCL's shutdown does, while other ranks are in a collective
with explaining_failures(SimpleNamespace(strategy=SimpleNamespace(launcher=None))):
    raise KeyError("the cause")
"""


def test_a_rank_that_fails_does_not_wait_for_nccl_to_shut_down():
    command = [sys.executable, "-c", _FAILING_RANK]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, cwd=REPOSITORY)
    assert done.returncode == 1 and "the cause" in done.stderr


@pytest.mark.parametrize(
    ("more", "message"),
    [({}, "Use --ntasks-per-node"), ({"SLURM_NTASKS_PER_NODE": "2"}, "SLURM has 2 tasks")],
)
def test_another_number_of_slurm_tasks_is_refused(cings, monkeypatch, more, message):
    for name, value in (SLURM | {"SLURM_NTASKS": "2"} | more).items():
        monkeypatch.setenv(name, value)
    assert message in cings.fit("run", "--trainer.devices", 4, refused=True).err


def test_weights_are_fetched_before_any_rank_loads_them(cings, monkeypatch):
    events, fetch, load = [], ModelSource.fetch_weights, Repository.load_weights
    monkeypatch.setattr(ModelSource, "fetch_weights", lambda s: events.append("fetch") or fetch(s))
    monkeypatch.setattr(
        Repository, "load_weights", lambda *a, **k: events.append("load") or load(*a, **k)
    )
    cings.fit("run")
    assert events[:2] == ["fetch", "load"]


def test_an_adapter_is_read_on_the_host(cings, monkeypatch):
    cings.fit("run", "--model.lora_rank", 2)
    monkeypatch.setattr("peft.peft_model.infer_device", lambda: "cuda:99")
    monkeypatch.setattr("peft.utils.save_and_load.infer_device", lambda: "cuda:99")
    assert ModelSource("run/export").load_network(torch.float32).device.type == "cpu"


def test_the_peak_is_read_while_the_model_trains(cings, monkeypatch):
    peaks = iter([1.0, 2.0, 3.0, 99.0])
    monkeypatch.setattr("callbacks.progress.peak_memory_gb", lambda device: next(peaks))
    assert "Peak memory: 3.0 GB" in cings.fit("run").err


def test_too_little_host_memory_is_warned_of(cings, monkeypatch):
    monkeypatch.setattr("lightning_modules.planning.host_memory", lambda: 1000)
    assert "of host memory, and this job has" in cings.fit("run").err


_WITHOUT_EXTRAS = """
import sys, pytest
sys.modules.update(dict.fromkeys(["datasets", "open_clip", "trl"]))
import benchmarks.gpu_check, benchmarks.speed.training_peers, benchmarks.speed.answering_peers
sys.exit(pytest.main(["tests/gpu", "--rehearse", "-k", "both_stages"]))
"""


def test_the_gpu_tests_need_no_extras():
    own = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    command = [sys.executable, "-c", _WITHOUT_EXTRAS]
    done = subprocess.run(command, capture_output=True, text=True, cwd=REPOSITORY, env=own)
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr
