"""Under autocast, weights are cast once for many passes, and learn what they would in fp32."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import tiny
from cings.batches.packing import PackedBatch
from cings.decoding.generator import generate
from cings.models.attention import PACKED_ARCHITECTURES
from cings.models.language_model import LanguageModel
from plain import STOP_IDS, gradient, plain_losses, random_rows

# Rounding then neither grows from block to block, nor sends a token to another expert.
SMALL = {"initializer_range": 0.03, "num_experts_per_tok": 4}


def bf16():
    return torch.autocast("cpu", torch.bfloat16, cache_enabled=False)  # as Lightning has it


class Casts(TorchDispatchMode):
    """Counts how often a weight's own memory is read for a copy."""

    def __init__(self, weight):
        super().__init__()
        self._address, self.count = weight.data_ptr(), 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if "copy" in operator.__name__:
            tensors = torch.utils._pytree.tree_leaves(args)
            self.count += any(torch.is_tensor(t) and t.data_ptr() == self._address for t in tensors)
        return operator(*args, **kwargs or {})


@pytest.mark.parametrize("architecture", sorted(PACKED_ARCHITECTURES))
def test_losses_and_gradients_are_near_those_in_fp32(architecture):
    model = LanguageModel(tiny.network(architecture, **SMALL), STOP_IDS)
    reference, rows = tiny.network(architecture, **SMALL), random_rows(13, 2, 7, 9)
    streams = []
    for block in model.blocks:
        block.register_forward_hook(lambda *call: streams.append(call[-1].dtype))
    with bf16():
        losses = model(PackedBatch.of(rows))
    expected = plain_losses(reference, rows)
    found, wanted = gradient(model, losses), gradient(reference, expected)
    torch.testing.assert_close(losses, expected, rtol=0.01, atol=0)
    assert found.dtype == torch.float32 and (found - wanted).norm() < 0.04 * wanted.norm()
    assert set(streams) == {torch.bfloat16}


@pytest.mark.parametrize("recomputes", [False, True])
@pytest.mark.parametrize("packed", [True, False])
def test_a_steps_passes_cast_each_weight_once_and_add_up_in_fp32(packed, recomputes):
    model = LanguageModel(tiny.network(), STOP_IDS, packed)
    model.recomputes = recomputes
    batches = [PackedBatch.of([row]) for row in random_rows(13, 7, 9)]
    with bf16():
        apart = sum(gradient(model, model(batch)) for batch in batches)
    with (
        Casts(model.blocks[0].mlp.up_proj.weight) as in_block,
        Casts(model.network.lm_head.weight) as in_head,
    ):
        with bf16(), model.weights_cast_once():
            losses = list(map(model, batches))
        for each in losses:  # Lightning runs the last backward pass after the step's own code.
            each.mean().backward()
    assert (in_block.count, in_head.count) == (1, 1)
    together = torch.cat([weight.grad.flatten() for weight in model.parameters()])
    torch.testing.assert_close(together, apart)


def test_copies_that_are_not_kept_give_the_same_gradients():
    model, batch = LanguageModel(tiny.network(), STOP_IDS), PackedBatch.of(random_rows(13, 7))
    found = []
    for model.keeps_copies in (True, False):
        model.recomputes = not model.keeps_copies
        with bf16():
            losses = model(batch)
        found.append(gradient(model, losses))
    assert torch.equal(*found)


def test_answering_casts_them_once_and_never_uses_an_old_copy():
    model = LanguageModel(tiny.network(), [1])
    with bf16(), Casts(model.blocks[0].mlp.up_proj.weight) as casts:
        before = generate(model, [[3, 4, 5]], 8)
    assert casts.count == 1 and len(before[0]) == 8
    model.network.lm_head.weight.data.neg_()
    with bf16():
        assert generate(model, [[3, 4, 5]], 8) != before
