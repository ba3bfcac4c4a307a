"""Drives the real command line with the shipped configs."""

import io
import json
import os
import re
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cings.runs.checkpoint import Checkpoint
from cings_cli import main
from files import CONFIGS, REPOSITORY
from processes import Job

_EXACT = ("--trainer.accelerator", "cpu", "--trainer.precision", "32")


class Output(io.StringIO):
    """A pipe, unless a test makes it a terminal."""


@dataclass
class Outcome:
    out: str
    err: str
    status: int

    @property
    def json(self):
        return json.loads(self.out)


@dataclass
class CommandLine:
    """`refused=True` expects a clean failure.

    A command runs in this process. Given any of `Job`'s options, such as `devices=2`, it runs in
    others. `spawn=True` starts it from `run.py`, as users do, which is slow.
    """

    model: Path
    data: Path

    def __call__(self, *arguments, refused=False, spawn=False, wait=True, **job):
        arguments = list(map(str, arguments))
        if not wait:
            return Job(arguments, **job)
        if job:
            code, out, err = Job(arguments, **job).wait()
        else:
            code, out, err = (_in_new_process if spawn else _in_this_process)(arguments)
        assert (code != 0) == refused, err
        assert "Traceback" not in err, err
        return Outcome(out, err, code)

    def fit(self, root, *overrides, config="text_cings.yaml", **how):
        small = ("--data.global_batch_size", 2, "--model.learning_rate", 1e-3)
        brief = ("--trainer.max_epochs", 1, "--model.max_new_tokens", 24)
        return self._stage("fit", config, root, *small, *brief, *overrides, **how)

    def overfit(self, root, *overrides):
        steady = ("--model.learning_rate", 1e-2, "--model.schedule", "constant")
        long = ("--data.global_batch_size", 5, "--trainer.max_epochs", 80)
        return self.fit(root, *steady, *long, "--trainer.enable_checkpointing=false", *overrides)

    def test(self, root, *overrides, stage="test", **how):
        brief = ("--model.max_new_tokens", 24)
        return self._stage(stage, "text_eval.yaml", root, *brief, *overrides, **how)

    def benchmarks(self, root, *overrides, **how):
        return self.test(
            root, "--data.path", "null", "--model.max_new_tokens", 3, *overrides, **how
        )

    def inspect(self, *overrides, **how):
        return self._stage("inspect", "text_cings.yaml", "unused", *overrides, **how)

    def _stage(self, stage, config, root, *overrides, **how):
        inputs = ("--model.pretrained", self.model, "--data.path", self.data)
        folder = ("--trainer.default_root_dir", root) if root else ()
        return self(
            stage, "--config", CONFIGS / config, *inputs, *folder, *_EXACT, *overrides, **how
        )


@dataclass
class VlmCommandLine(CommandLine):
    """`fit` is stage two, and `model` is a language model unless a call names another."""

    tower: Path

    def pretrain(self, root, *overrides, **how):
        tower = ("--model.vision_tower", self.tower)
        return super().fit(root, *tower, *overrides, config="vlm_pretrain.yaml", **how)

    def fit(self, root, *overrides, **how):
        return super().fit(root, *overrides, config="vlm_finetune.yaml", **how)

    def benchmarks(self, root, *overrides, **how):
        return super().benchmarks(root, "--data.images", "null", *overrides, **how)

    def _stage(self, stage, config, root, *overrides, **how):
        config = {"text_eval.yaml": "vlm_eval.yaml", "text_cings.yaml": "vlm_finetune.yaml"}.get(
            config, config
        )
        images = ("--data.images", self.data.parent / "images")
        return super()._stage(stage, config, root, *images, *overrides, **how)


def assert_same_run(root, reference, ignoring=()):
    for tag in ("train/loss", "train/grad_norm", "train/learning_rate"):
        assert curves(root)[tag] == pytest.approx(curves(reference)[tag], rel=1e-4), tag
    found, wanted = (
        torch.cat([w.ravel() for name, w in weights(run).items() if not name.endswith(ignoring)])
        for run in (root, reference)
    )
    assert (found - wanted).norm() < 1e-5 * wanted.norm()


def assert_identical_weights(root, reference):
    torch.testing.assert_close(weights(root), weights(reference), rtol=0, atol=0)


def stored_weights(root):
    """The names of the weights in a run's last checkpoint."""
    return set(Checkpoint.open(Path(root, "checkpoints/last.ckpt")).state()["state_dict"])


def run_card(export):
    """The variables that the example in an export's README leaves behind."""
    (code,) = re.findall(r"```python\n(.*?)```", Path(export, "README.md").read_text(), re.DOTALL)
    variables = {}
    exec(code, variables)
    return variables


def curves(root):
    """Each TensorBoard scalar's values, in order."""
    log = events(root)
    return {tag: [event.value for event in log.Scalars(tag)] for tag in log.Tags()["scalars"]}


def events(root):
    """TensorBoard orders files by the second in their names, and we restart faster than that."""
    files = sorted(Path(root, "tensorboard").glob("events*"), key=os.path.getmtime)
    Path("joined.tfevents").write_bytes(b"".join(map(Path.read_bytes, files)))
    return EventAccumulator("joined.tfevents").Reload()


def weights(root):
    (path,) = Path(root, "export").glob("*.safetensors")
    return load_file(path)


def _in_this_process(arguments):
    out, err, code = Output(), io.StringIO(), 0
    with redirect_stdout(out), redirect_stderr(err), mock.patch.dict(os.environ):
        try:
            main(arguments)
        except SystemExit as stop:
            code = stop.code or 0
    return code, out.getvalue(), err.getvalue()


def _in_new_process(arguments):
    command = [sys.executable, REPOSITORY / "run.py", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    return done.returncode, done.stdout, done.stderr
