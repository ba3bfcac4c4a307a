"""When `torch.compile` pays, and how to call it so that one set of kernels serves all lengths."""

import logging
import os
import shutil
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import torch
from torch.fx.experimental import _config as shape_config

from cings.errors import first_line

logger = logging.getLogger("cings")

# Compiling takes up to 25 seconds, and saves a fifth of the time after that.
_LEAST_SECONDS = 120
# These are an H100's, without compiling. A slower GPU gains sooner.
_FLOPS_PER_SECOND = 3e14
_SECONDS_TO_LAUNCH_A_BLOCK = 1e-3
_SETTINGS = {
    "optimize_ddp": False,  # That splits the one graph of a whole model, and ours are small.
    "recompile_limit": 32,  # Each kind of block counts as compiling the same code again.
    "specialize_float": True,
}
# That fusion is chosen by the number of tokens, so a short micro-batch would be compiled anew.
_INDUCTOR_OPTIONS: dict[str, Any] = {"triton.mix_order_reduction": False}


def compiling_pays(device: torch.device, flops: float, block_passes: float) -> bool:
    """For one device's work: its operations, and how many forward passes of a block it equals."""
    seconds = max(flops / _FLOPS_PER_SECOND, block_passes * _SECONDS_TO_LAUNCH_A_BLOCK)
    return device.type == "cuda" and seconds >= _LEAST_SECONDS and _has_compiler(device)


def _has_compiler(device: torch.device) -> bool:
    """Triton builds a launcher in C, and has no kernels for GPUs before Ampere."""
    has_c = any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang")))
    return has_c and bool(find_spec("triton")) and torch.cuda.get_device_capability(device)[0] >= 8


class Compiler:
    """Unless it `is_required`, a failure to compile only means that the plain code runs."""

    def __init__(self, is_required: bool) -> None:
        self._is_required = is_required
        self._compiled: dict[Callable[..., Any], Callable[..., Any]] = {}
        self._has_failed = False

    def __call__(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self._has_failed and function not in self._compiled:
            return function(*args, **kwargs)
        compiled = self._compiled.get(function)
        compiled = compiled or torch.compile(function, dynamic=True, options=_INDUCTOR_OPTIONS)
        try:
            # Sizes that happen to be equal in the first pass must not be taken for one.
            unequal = shape_config.patch(use_duck_shape=False)  # type: ignore[attr-defined]
            with torch._dynamo.config.patch(_SETTINGS), unequal:
                output = compiled(*args, **kwargs)
        except torch._dynamo.exc.TorchDynamoException as error:
            if self._is_required:
                raise
            logger.warning("Compiling failed, so this goes on without: %s", first_line(error))
            self._has_failed = True
            self._compiled.pop(function, None)
            return function(*args, **kwargs)
        self._compiled[function] = compiled
        return output
