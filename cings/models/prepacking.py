"""Linear layers in oneDNN's own layout, for the passes of few tokens that decoding makes on a CPU.

An ordinary product rearranges the whole weight for each call, which then takes most of its time.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import psutil
import torch
from torch import Tensor, nn

from cings.models.language_model import LanguageModel
from cings.models.sharding import is_sharded

# Packing costs about what this many passes gain, so a short answer goes without.
_PASSES_BEFORE_PACKING = 6
_MOST_TOKENS = 128  # in a pass that gains


class PrepackedWeights:
    """A copy that lasts for one batch of answers, and so can never be out of date."""

    def __init__(self, model: LanguageModel) -> None:
        self._model = model
        self._passes = 0
        self._forwards: dict[nn.Linear, partial[Tensor]] = {}

    @contextmanager
    def for_a_pass_of(self, tokens: int) -> Iterator[None]:
        if 1 < tokens <= _MOST_TOKENS:
            self._passes += 1
            if self._passes == _PASSES_BEFORE_PACKING:
                self._forwards = {layer: _prepacked(layer) for layer in _suitable(self._model)}
        for layer, forward in self._forwards.items():
            vars(layer)["forward"] = forward
        try:
            yield
        finally:
            for layer in self._forwards:
                del vars(layer)["forward"]


def _suitable(model: LanguageModel) -> list[nn.Linear]:
    has_onednn = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not (has_onednn and is_x86) or torch.is_autocast_enabled("cpu") or is_sharded(model):
        return []
    if model.active_compiler:  # which would compile each block again
        return []
    linear = (one for one in model.network.modules() if type(one) is nn.Linear)
    plain = (one for one in linear if "forward" not in vars(one))
    layers = [one for one in plain if one.weight.is_cpu and one.weight.dtype == torch.float32]
    has_room = 4 * sum(one.weight.nbytes for one in layers) < psutil.virtual_memory().available
    return layers if has_room else []


def _prepacked(layer: nn.Linear) -> partial[Tensor]:
    return partial(_product, torch.ops.mkldnn._reorder_linear_weight(layer.weight), layer.bias)


def _product(weight: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
