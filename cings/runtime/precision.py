"""Which number format to compute in."""

import torch

_CPU_BF16_FEATURES = ("avx512_bf16", "amx_bf16")
_LIGHTNING_NAMES = {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed"}


def has_native_bf16(device_type: str) -> bool:
    """Emulated bf16 is far slower than fp32, so only real hardware support counts."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device_type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        return any(capabilities.get(feature) for feature in _CPU_BF16_FEATURES)
    return False


def resolve_precision(precision: str, device_type: str) -> str:
    """Turn `auto`, or a short name, into one of Lightning's precision names."""
    if precision != "auto":
        return _LIGHTNING_NAMES.get(precision, precision)
    return "bf16-mixed" if has_native_bf16(device_type) else "32-true"


def autocast_dtype(precision: str) -> torch.dtype:
    return {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}.get(precision, torch.float32)


def encoder_dtype(device: torch.device) -> torch.dtype:
    """For the small models that check and retrieve. Not all of them stay finite in fp16."""
    return torch.bfloat16 if device.type == "cuda" and has_native_bf16("cuda") else torch.float32


def frozen_dtype(precision: str) -> torch.dtype:
    """Weights that get no updates need no fp32 master copy."""
    return torch.bfloat16 if precision.startswith("bf16") else autocast_dtype(precision)
