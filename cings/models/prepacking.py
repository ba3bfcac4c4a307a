"""Linear layers in oneDNN's own layout, for the passes of few tokens that decoding makes on a CPU.

An ordinary product rearranges the whole weight for each call, which then takes most of its time.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

import psutil
import torch
from torch import Tensor, nn

from cings.models.language_model import LanguageModel
from cings.models.sharding import is_sharded
from cings.runtime.devices import has_native_bf16

# Packing costs about what this many passes gain, so a short answer goes without.
_PASSES_BEFORE_PACKING = {torch.float32: 6, torch.bfloat16: 40}
_MOST_TOKENS = 128  # in a pass that gains much

_KEPT: ContextVar["PrepackedWeights | None"] = ContextVar("kept", default=None)


class PrepackedWeights:
    """A copy that is out of date once the weights change, and so lasts for one batch of answers.

    Whoever knows that they stay the same for longer can answer within `kept`.
    """

    def __init__(self, model: LanguageModel) -> None:
        self._model = model
        self._passes = 0
        self._forwards: dict[nn.Linear, partial[Tensor]] = {}

    @classmethod
    def of(cls, model: LanguageModel) -> "PrepackedWeights":
        kept = _KEPT.get()
        return kept if kept and kept._model is model else cls(model)

    @contextmanager
    def kept(self) -> Iterator[None]:
        token = _KEPT.set(self)
        try:
            yield
        finally:
            _KEPT.reset(token)

    @contextmanager
    def for_a_pass_of(self, tokens: int) -> Iterator[None]:
        dtype = self._model.compute_dtype
        # In fp32, a product with one token rearranges nothing.
        if tokens <= _MOST_TOKENS and (tokens > 1 or dtype == torch.bfloat16):
            self._passes += 1
            if self._passes == _PASSES_BEFORE_PACKING.get(dtype):
                layers = _suitable(self._model, dtype)
                self._forwards = {layer: _prepacked(layer, dtype) for layer in layers}
        for layer, forward in self._forwards.items():
            vars(layer)["forward"] = forward
        try:
            yield
        finally:
            for layer in self._forwards:
                del vars(layer)["forward"]


def _suitable(model: LanguageModel, dtype: torch.dtype) -> list[nn.Linear]:
    has_onednn = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    is_native = dtype == torch.float32 or has_native_bf16("cpu")
    if not (has_onednn and is_x86 and is_native) or model.device.type != "cpu" or is_sharded(model):
        return []
    if model.active_compiler:  # which would compile each block again
        return []
    parts = [*model.blocks.modules(), model.causal_lm.get_output_embeddings()]
    plain = (one for one in parts if type(one) is nn.Linear and "forward" not in vars(one))
    layers = [one for one in plain if torch.is_autocast_enabled("cpu") or one.weight.dtype == dtype]
    size = sum(one.weight.numel() for one in layers) * dtype.itemsize
    return layers if 4 * size < psutil.virtual_memory().available else []


def _prepacked(layer: nn.Linear, dtype: torch.dtype) -> partial[Tensor]:
    weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.to(dtype))
    return partial(_product, weight, None if layer.bias is None else layer.bias.to(dtype))


def _product(weight: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs.to(weight.dtype), weight, bias, "none", [], "")
