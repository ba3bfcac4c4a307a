"""The packed path on a GPU, against the plain one."""

import numpy as np
import pytest
import torch

import tiny
from cings.decoding.generator import generate
from cings.models.attention import LayerSettings
from cings.models.language_model import LanguageModel
from cings.models.within_rows import WithinRows, has_flash_kernel
from plain import (
    STOP_IDS,
    assert_same_training,
    plain_answer,
    random_rows,
    related_rows,
    whole_rows,
)

pytestmark = pytest.mark.gpu


# Two rows go on from the first's 50 tokens, and a third from the middle of the second of those.
SHARING = [
    np.r_[0:60],
    np.r_[0:50, 60:70],
    np.r_[0:50, 70:78],
    np.r_[0:50, 70:74, 78:80],
    np.r_[80:90],
]


@pytest.mark.parametrize("rows", [whole_rows(40, 1, 49), SHARING], ids=["whole", "sharing"])
@pytest.mark.parametrize("window", [None, 4])
@pytest.mark.parametrize("size", [64, 256])
def test_the_variable_length_kernel_equals_attention_row_by_row(device, window, size, rows):
    torch.manual_seed(0)
    states = [torch.randn(1, heads, 90, size).bfloat16() for heads in (4, 2, 2)]
    weight, layer = torch.randn(1, 90, 4, size), LayerSettings(0, 0.8 / size**0.5, 0.0, window)
    if not has_flash_kernel(torch.device(device)):
        pytest.skip("this device has no flash kernel")
    results = []
    for place, dtype in (("cpu", torch.float32), (device, torch.bfloat16)):
        inputs = [state.to(place, dtype).requires_grad_() for state in states]
        output = WithinRows(rows, torch.device(place))(*inputs, layer)
        gradients = torch.autograd.grad((output * weight.to(place)).sum(), inputs)
        results.append([tensor.float().cpu() for tensor in (output, *gradients)])
    torch.testing.assert_close(*results, rtol=0.03, atol=0.03)  # bf16 keeps 8 bits


@pytest.mark.parametrize("settings", [{}, {"sliding_window": 4}], ids=["whole", "windowed"])
@pytest.mark.parametrize("architecture", ["mistral", "gemma2", "gpt_oss", "mixtral"])
def test_training_and_decoding_equal_the_plain_ones(device, architecture, settings):
    ours, reference = (tiny.network(architecture, **settings).to(device) for _ in range(2))
    model, rows = LanguageModel(ours, STOP_IDS), random_rows(13, 2, 7, 9) + related_rows(0, 5)
    assert_same_training(model, reference, rows)
    prompts = [[5, 6, 8, *row.ids.tolist()] for row in rows]
    expected = [plain_answer(reference, prompt, 10) for prompt in prompts]
    assert generate(model, prompts, 10) == expected
