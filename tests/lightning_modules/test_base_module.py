"""A module for another kind of model is one file, and gets all that a run has."""

import re
from pathlib import Path

import pytest
from transformers import AutoModelForTokenClassification

import tiny
from command_line import assert_identical_weights, assert_same_run, curves
from faults import signal_at
from files import REPOSITORY, read_json


@pytest.fixture
def fit(cings):
    page = (REPOSITORY / "docs/guides/extending.md").read_text()
    (code,) = re.findall(r"```python\n(# tagging.py.*?)```", page, re.DOTALL)
    Path("tagging.py").write_text(code)
    tiny.save_bert(
        Path("bert"),
        AutoModelForTokenClassification,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
    )
    Path("lines.txt").write_text(
        "Zed was built by Ana\nIt is in Paris\nBo built it\nIt is old\n" * 4
    )
    options = "--model_class tagging.py:Tagger --data_class tagging.py:Lines --data.path lines.txt"
    options += " --model.pretrained bert --data.tokenizer bert --trainer.max_epochs 4"
    options += " --trainer.accelerator cpu --trainer.precision 32 --trainer.default_root_dir"
    return lambda root, *more, **how: cings("fit", *options.split(), root, *more, **how)


def test_it_trains_resumes_shards_and_exports(fit):
    assert "trainable" in fit("whole").err
    losses = curves("whole")["train/loss"]
    assert losses[-1] < losses[0] and read_json("whole/export/cings.json")["training"]["steps"] == 8
    assert AutoModelForTokenClassification.from_pretrained("whole/export").config.num_labels == 2

    fit("resumed", *signal_at("SIGTERM", 3), refused=True)
    fit("resumed", "--ckpt_path=last")
    assert_identical_weights("resumed", "whole")
    fit("sharded", "--trainer.strategy=fsdp", devices=2)
    assert_same_run("sharded", "whole", ignoring="key.bias")  # whose gradient is rounding alone
