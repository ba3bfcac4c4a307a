"""The host waits for the GPU once in a step of training, and once for each round of tokens."""

import json
import warnings
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch
from lightning.pytorch import Callback

import tiny_vision
from command_line import VlmCommandLine
from files import FACTS, read_json, write_rows

pytestmark = pytest.mark.gpu


class Waits(Callback):
    """Counts them from each batch's start to the next's, into waits.json."""

    def on_train_start(self, trainer, module):
        self._stack, self._counts = ExitStack(), []
        self._warned = self._stack.enter_context(warnings.catch_warnings(record=True))
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")

    def on_train_batch_start(self, *_):
        self._counts.append(sum("synchronizing CUDA" in str(one.message) for one in self._warned))
        self._warned.clear()
        Path("waits.json").write_text(json.dumps(self._counts[1:]))

    def teardown(self, *_, **__):
        torch.cuda.set_sync_debug_mode("default")
        self._stack.close()

    on_predict_start = on_train_start
    on_predict_batch_start = on_predict_end = on_train_batch_start


@pytest.fixture
def counted(device):
    if device == "cpu":
        pytest.skip("a CPU is never waited for")
    place = ("--trainer.accelerator=cuda", "--trainer.devices=1", "--trainer.precision=auto")
    return (*place, "--trainer.callbacks+=test_waiting.Waits")


def waits():
    return read_json("waits.json")


@pytest.mark.parametrize(
    "options",
    [
        ("--trainer.gradient_clip_val=0.1", "--data.micro_batch_tokens=1"),
        ("--model.lora_rank=2", "--model.loss=balanced"),
        ("--model.loss=dpo",),
    ],
    ids=["full", "lora", "dpo"],
)
def test_a_step_waits_once(cings, counted, options):
    rows = [row | {"id": f"{n}{row['id']}"} for n in range(2) for row in FACTS]
    rows = [row | {"rejected": "Cy"} for row in rows] if "dpo" in options[0] else rows
    cings.fit("run", "--data.path", write_rows("rows.jsonl", rows), *counted, *options)
    assert waits()[1:] == [1, 1, 1]


def test_so_does_a_step_with_images(base_model, counted):
    chats, tower = tiny_vision.save_chats(Path("chats")), tiny_vision.save_tower("tower", "clip")
    start = ("--model.vision_tower", tower, "--model.random_projector=true")
    VlmCommandLine(base_model, chats, tower).fit(
        "run", *start, *counted, "--data.global_batch_size=1"
    )
    assert waits()[1:] == [1, 1, 1]


def test_hundreds_of_rows_are_answered_with_one_wait_for_each_token(cings, counted):
    rows = write_rows(
        "rows.jsonl", [row | {"id": f"{n}{row['id']}"} for n in range(40) for row in FACTS]
    )
    cings.test("run", "--data.path", rows, "--model.max_new_tokens=6", *counted, stage="predict")
    assert waits() == [6]
