"""Finds a device, and says what it can hold and run."""

import os
import re
import sys

import psutil
import torch

from cings.errors import CingsError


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
