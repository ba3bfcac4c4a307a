import numpy as np
import pytest
import torch

from cings.batches.packing import PackedBatch, TrainingRow
from cings.losses.balanced import Balanced


def weights(*rows):
    return Balanced(4)(lambda batch: torch.ones(len(batch.predict_at)), PackedBatch.of(rows))


def row(targets):
    mask = np.array([False, False, *[True] * targets])
    return TrainingRow("", np.zeros(len(mask), np.int32), np.zeros(len(mask), np.uint8), mask)


def test_first_tokens_count_alike_and_a_long_reply_is_capped():
    wanted = [1, *[1, 1, 1], *[1, *[0.5] * 8]]
    assert weights(row(1), row(0), row(3), row(9)).tolist() == pytest.approx(wanted)


def test_a_rank_without_rows_has_no_terms():
    assert weights(TrainingRow.filler(1)).tolist() == []
