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

from cings_cli import main
from files import CONFIGS, REPOSITORY

_EXACT = ("--trainer.accelerator", "cpu", "--trainer.precision", "32")


@dataclass
class Outcome:
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@dataclass
class CommandLine:
    """`refused=True` expects a clean failure. `spawn=True` starts a process, which is slow."""

    model: Path
    data: Path

    def __call__(self, *arguments, refused=False, spawn=False):
        code, out, err = (_in_new_process if spawn else _in_this_process)(list(map(str, arguments)))
        assert (code != 0) == refused, err
        assert "Traceback" not in err, err
        return Outcome(out, err)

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

    def _stage(self, stage, config, root, *overrides, **how):
        config = {"text_eval.yaml": "vlm_eval.yaml", "text_cings.yaml": "vlm_finetune.yaml"}.get(
            config, config
        )
        pictures = ("--data.images", self.data.parent / "images")
        return super()._stage(stage, config, root, *pictures, *overrides, **how)


def assert_same_run(root, reference):
    for tag in ("train/loss", "train/grad_norm", "train/learning_rate"):
        assert curves(root)[tag] == pytest.approx(curves(reference)[tag], rel=1e-4), tag
    found, wanted = (torch.cat([*map(torch.ravel, weights(r).values())]) for r in (root, reference))
    assert (found - wanted).norm() < 1e-5 * wanted.norm()


def run_card(export):
    """The variables that the example in an export's README leaves behind."""
    (code,) = re.findall(r"```python\n(.*?)```", Path(export, "README.md").read_text(), re.DOTALL)
    variables = {}
    exec(code, variables)
    return variables


def curves(root):
    """Each TensorBoard scalar's values, in order."""
    events = EventAccumulator(str(Path(root) / "tensorboard")).Reload()
    return {tag: [event.value for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def weights(root):
    (path,) = Path(root, "export").glob("*.safetensors")
    return load_file(path)


def _in_this_process(arguments):
    out, err, code = io.StringIO(), io.StringIO(), 0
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
