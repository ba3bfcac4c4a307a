"""A job's rows as the padded tensors that transformers takes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoProcessor

from benchmarks.speed.record import IGNORED, Job

Rows = Sequence[dict[str, Any]]


def padded_inputs(job: Job, side: str) -> Callable[[Rows], dict[str, Tensor]]:
    processor = AutoProcessor.from_pretrained(job.model) if job.rows[0]["image"] else None

    def padded(rows: Sequence[list[int]], filler: int) -> Tensor:
        return pad_sequence(list(map(torch.tensor, rows)), True, filler, side)

    def collate(rows: Rows) -> dict[str, Tensor]:
        inputs = {
            "input_ids": padded([row["input_ids"] for row in rows], 0),
            "attention_mask": padded([[1] * len(row["input_ids"]) for row in rows], 0),
        }
        if "labels" in rows[0]:
            inputs["labels"] = padded([row["labels"] for row in rows], IGNORED)
        if processor:
            images = [[Image.open(row["image"]).convert("RGB")] for row in rows]
            inputs |= processor.image_processor(images, return_tensors="pt")
        return inputs

    return collate
