"""Room for the tokens that we add to a tokenizer."""

from collections.abc import Collection
from typing import Any

import torch


@torch.no_grad()
def make_room(network: Any, tokens: Collection[int]) -> None:
    """One new row is the mean of the others, so that its token is never the likeliest untrained.

    Several are scattered about that mean, so that the model can tell them apart from the start.
    """
    needed = max(tokens, default=0) + 1
    rows = network.get_input_embeddings().weight.shape[0]
    if needed > rows:
        with torch.random.fork_rng(devices=[]):  # What it draws depends on the device.
            network.resize_token_embeddings(needed, mean_resizing=False)
        for table in (network.get_input_embeddings(), network.get_output_embeddings()):
            known, new = table.weight[:rows], table.weight[rows:]
            new[:] = known.mean(dim=0)
            if len(tokens) > 1:  # The seed is fixed, since every rank must get the same rows.
                noise = torch.randn(new.shape, generator=torch.Generator().manual_seed(0))
                new += known.std(dim=0) * noise.to(new.device)
