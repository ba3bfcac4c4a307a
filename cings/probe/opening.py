"""Training can spread the attention sink over the template's tokens that open every prompt."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from cings.data.predictions import Prediction
from cings.layout.roles import Role


def opening_of(roles: NDArray[np.uint8], weights: Tensor, sink_tokens: int) -> dict[str, float]:
    """Its length, and its share of the attention `weights` [A, T] beyond the sinks."""
    tokens = int(np.cumprod(roles == Role.TEMPLATE).sum())
    return {"tokens": tokens, "mass": float(weights[:, sink_tokens:tokens].sum(dim=1).mean())}


def wider_sink(rows: Sequence[Prediction]) -> int | None:
    """The opening's length, if the rest of it takes more attention than the sinks do."""
    found = [row.findings for row in rows if "opening" in row.findings]
    if sum(one["opening"]["mass"] - one["mass"]["sink"] for one in found) <= 0:
        return None
    return int(min(one["opening"]["tokens"] for one in found if one["opening"]["mass"]))
