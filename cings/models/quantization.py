"""Frozen weights in 4 bits, through bitsandbytes, and folders that are quantised already."""

import math
import sys
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any, Literal
from unittest import mock

import torch
from torch import Tensor, nn
from transformers import BitsAndBytesConfig, PreTrainedConfig
from transformers.quantizers import AutoQuantizationConfig

from cings.errors import CingsError

Quantization = Literal["nf4"]

# Blocks of 64 weights share a scale, which double quantisation keeps in about one byte.
_BYTES_PER_WEIGHT = {4: 1 / 2 + 1 / 64, 8: 1}
# transformers unpacks these as it loads. Packed, they need kernels from the Hub, and cannot train.
_UNPACKED = ("mxfp4", "fp8")


def import_bitsandbytes() -> None:
    """Call this before peft or transformers can import it.

    On some CPUs that import fetches a kernel from the Hub and runs it, which no user has asked for.
    """
    if find_spec("bitsandbytes") and find_spec("kernels") and "bitsandbytes" not in sys.modules:
        with mock.patch("kernels.get_kernel", return_value=SimpleNamespace(gemm_4bit_forward=None)):
            import_module("bitsandbytes")


def quantized_bits(config: PreTrainedConfig, chosen: Quantization | None, name: str) -> int | None:
    """The bits in which the linear layers will be held, or None if they are not quantised."""
    stored = _stored(config)
    method = stored.get("quant_method", "bitsandbytes") if stored else None
    if method not in (None, "bitsandbytes", *_UNPACKED):
        raise CingsError(
            f"{name} is quantised with {method}, which cings cannot run. Name the original model, "
            "if need be with --model.quantization nf4, or serve this one and use --model.endpoint."
        )
    bits = (8 if stored.get("load_in_8bit") else 4) if method == "bitsandbytes" else None
    if chosen and method and bits != 4:
        raise CingsError(f"{name} is quantised already. Leave out --model.quantization.")
    if (chosen or bits) and not (find_spec("bitsandbytes") and find_spec("accelerate")):
        raise CingsError(f"{name} needs the `qlora` extra: pip install bitsandbytes peft")
    return 4 if chosen else bits


def loading_options(
    config: PreTrainedConfig, bits: int | None, device: torch.device
) -> dict[str, Any]:
    """For `from_pretrained`. Without a device map, every rank would load onto the first GPU."""
    stored, place = _stored(config), {"device_map": str(device)}
    if bits:
        import_bitsandbytes()
    if stored and not bits:
        unpacking = AutoQuantizationConfig.from_dict(stored | {"dequantize": True})
        return {"quantization_config": unpacking}
    if stored or not bits:
        return place if bits else {}
    nf4 = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True}
    return place | {"quantization_config": BitsAndBytesConfig(**nf4)}


def require_quantized(network: nn.Module, name: str, bits: int) -> None:
    """Refuses a model whose config says that it is quantised, and whose weights are not."""
    layers = (one for one in network.modules() if type(one).__module__.startswith("bitsandbytes"))
    scales = "quant_state" if bits == 4 else "SCB"
    if any(getattr(layer.weight, scales, None) is None for layer in layers):
        raise CingsError(
            f"The config.json of {name} says that it is in {bits} bits, but its weights are not. "
            "Remove its quantization_config, and if need be add --model.quantization nf4."
        )


def forget_quantized_layout(network: nn.Module) -> None:
    """For unpacked weights. Before 5.24, transformers tries to pack them again to save them."""
    vars(network).pop("_weight_conversions", None)


def compute_in(network: nn.Module, dtype: torch.dtype) -> None:
    for layer in network.modules():
        if hasattr(layer, "compute_dtype"):
            # On some CPUs, answering would repack the weights into a form that cannot train.
            vars(layer).update(compute_dtype=dtype, support_avx512bf16_for_cpu=False)
        if type(layer).__name__ == "Linear8bitLt":
            layer.register_forward_pre_hook(_bring_scales_along)


def _bring_scales_along(layer: Any, inputs: object) -> None:
    """Moves an 8-bit layer's scales to its device, which moving the layer does not."""
    for holder in (layer.weight, layer.state):
        if holder.CB is not None and holder.CB.device != layer.weight.device:
            holder.CB, holder.SCB = layer.weight.data, holder.SCB.to(layer.weight.device)


def quantize_meta_model(network: Any, bits: int) -> None:
    """Gives the linear layers of a network on the meta device the size that they will have."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear) and layer is not network.get_output_embeddings():
            size = math.ceil(layer.weight.numel() * _BYTES_PER_WEIGHT[bits])
            packed = torch.empty(size, 1, dtype=torch.uint8, device="meta")
            layer.weight = nn.Parameter(packed, requires_grad=False)


def weights_in(parameter: Tensor) -> int:
    state = getattr(parameter, "quant_state", None)
    return math.prod(state.shape) if state else parameter.numel()


def _stored(config: PreTrainedConfig) -> dict[str, Any]:
    return dict(getattr(config, "quantization_config", None) or {})
