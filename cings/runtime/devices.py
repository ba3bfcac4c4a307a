"""Finds a device, and says what it can hold and run, and in which number format."""

import gc
import logging
import os
import re
import sys
from typing import Any

import psutil
import torch
from numpy.typing import NDArray
from torch import Tensor

from cings.errors import CingsError

logger = logging.getLogger("cings")

HOST = torch.device("cpu")
# On a CPU, torch tells this apart from other RuntimeErrors only by its text.
_OUT_OF_HOST_MEMORY = "DefaultCPUAllocator"

_CPU_BF16_FEATURES = ("avx512_bf16", "amx_bf16")
_LIGHTNING_NAMES = {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed"}


def default_device_type() -> str:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return accelerator.type if accelerator else "cpu"


def open_device(name: str | None) -> torch.device:
    try:
        device = torch.empty(0, device=name or default_device_type()).device
    except (RuntimeError, AssertionError) as error:
        raise CingsError(f"There is no device {name!r} here.") from error
    require_kernels(device)
    return device


def require_kernels(device: torch.device) -> None:
    """Builds for CUDA 13 have none for a V100, and would fail only once the model runs."""
    if device.type != "cuda" or torch.version.hip:
        return
    built = [int(re.sub(r"\D", "", name)) for name in torch.cuda.get_arch_list()]
    major, minor = torch.cuda.get_device_capability(device)
    if 10 * major + minor < min(built, default=0):
        raise CingsError(
            f"This build of torch has no kernels for a GPU of compute capability {major}.{minor}. "
            "Install one for CUDA 12.6, as pytorch.org/get-started shows."
        )


def device_memory(device: torch.device, ranks_on_node: int) -> float:
    """In bytes, for one rank. Of different GPUs the smallest counts, so that all ranks agree."""
    if device.type != "cuda":
        return host_memory() / ranks_on_node
    gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return min(gpu.total_memory for gpu in gpus)


def free_memory(device: torch.device) -> float:
    """In bytes: what this process can still fill with tensors, beside whatever else runs there."""
    if device.type != "cuda":
        return min(host_memory(), psutil.virtual_memory().available)
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def is_out_of_memory(error: BaseException) -> bool:
    kinds = torch.OutOfMemoryError | MemoryError
    return isinstance(error, kinds) or _OUT_OF_HOST_MEMORY in str(error)


def report_shortage(remedy: str) -> None:
    """Logs that memory ran out, as an error, since most ranks print only errors."""
    logger.error("Memory ran out, so this goes on %s.", remedy)


def release_memory() -> None:
    """After running out of it. The error's traceback must be gone, since that holds tensors."""
    gc.collect()
    torch.cuda.empty_cache()


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copies a tensor without waiting for the device, which an ordinary copy would do."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def on_device(device: torch.device, *arrays: NDArray[Any]) -> list[Tensor]:
    return [to_device(torch.from_numpy(array), device) for array in arrays]


def host_memory() -> float:
    """In bytes: the machine's, or what SLURM's --mem grants of it."""
    return int(os.environ.get("SLURM_MEM_PER_NODE", 0)) * 2**20 or psutil.virtual_memory().total


def peak_memory_gb(device: torch.device) -> float:
    """Allocated memory on a CUDA device; otherwise this process's resident memory."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 1e9
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e9
    import resource

    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e9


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
