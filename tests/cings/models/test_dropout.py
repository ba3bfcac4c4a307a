import pytest
import torch

import tiny
from cings.models.lora import FastCpuDropout, Lora


@pytest.mark.parametrize("p", [0.05, 0.5, 0.99999])
def test_it_drops_its_share_in_each_of_the_four_lanes_and_keeps_the_mean(p):
    torch.manual_seed(0)
    ones = torch.ones(100_000, 4, requires_grad=True)
    output = FastCpuDropout(p)(ones)
    assert (output == 0).float().mean(dim=0).tolist() == pytest.approx([p] * 4, abs=0.005)
    assert 1 / output.max().item() == pytest.approx(1 - p, abs=2**-16)
    assert torch.equal(torch.autograd.grad(output.sum(), ones)[0], output)


def test_it_follows_the_seed_and_the_mode():
    dropout, values = FastCpuDropout(0.5), torch.randn(3, 7).bfloat16()
    torch.manual_seed(1)
    first, second = dropout(values), dropout(values)
    torch.manual_seed(1)
    torch.testing.assert_close(dropout(values), first, rtol=0, atol=0)
    assert first.dtype == values.dtype
    assert not torch.equal(first, second)
    assert torch.equal(dropout.eval()(values), values)


def test_adapters_use_it():
    network = Lora(2, 4, 0.25, None).attach(tiny.network(), [])
    dropouts = [part for part in network.modules() if isinstance(part, torch.nn.Dropout)]
    assert {(type(dropout), dropout.p) for dropout in dropouts} == {(FastCpuDropout, 0.25)}
