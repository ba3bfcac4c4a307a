"""Other ways to run a transformer's blocks, which change their cost and not their result."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.experimental import _config as shape_config
from torch.utils.checkpoint import checkpoint

from cings.errors import first_line
from cings.models.attention import outside_the_graph
from cings.models.working_copies import WorkingCopies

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


def blocks_of(network: nn.Module) -> nn.ModuleList:
    """A transformer's layers, whatever its architecture calls them."""
    stacks = (part for part in network.modules() if isinstance(part, nn.ModuleList))
    return max(stacks, key=lambda stack: sum(weight.numel() for weight in stack.parameters()))


@dataclass(frozen=True)
class Execution:
    """How blocks run in one pass. Recomputing them later follows the same."""

    compiler: Compiler | None = None
    recomputed: bool = False
    copies: WorkingCopies | None = None
    residual_dtype: torch.dtype | None = None

    def run(self, part: nn.Module, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call a function that uses the weights of that part."""
        with self.copies.used_by(part) if self.copies else nullcontext():
            if self.compiler:
                return self.compiler(function, *args, **kwargs)
            return function(*args, **kwargs)

    @contextmanager
    def applied_to(self, blocks: nn.ModuleList) -> Iterator[None]:
        """It wraps each block's `forward`, so FSDP's hooks stay outside."""
        with ExitStack() as stack:
            for index, block in enumerate(blocks):
                is_last = index == len(blocks) - 1
                forward = partial(self._forward, block, block.forward, index, is_last)
                stack.enter_context(_with_forward(block, forward))
            yield

    def _forward(
        self,
        block: nn.Module,
        plain: Callable[..., Any],
        index: int,
        is_last: bool,
        /,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        run, attend = partial(self.run, block, plain), kwargs.get("attend")
        if attend:  # This is the packed path, where the residual stream comes first.
            args = (self._residual(args[0]), *args[1:])
        if not torch.is_grad_enabled():
            with outside_the_graph(attend, index) if attend and self.compiler else nullcontext():
                return run(*args, **kwargs)
        if self.recomputed and not is_last:  # Backward needs the last block's activations at once.
            return checkpoint(run, *args, use_reentrant=False, **kwargs)
        return run(*args, **kwargs)

    def _residual(self, hidden: Tensor) -> Tensor:
        hidden = hidden.to(self.residual_dtype or hidden.dtype)
        if self.compiler and torch.is_grad_enabled() and not hidden.requires_grad:
            return hidden.detach().requires_grad_()  # Or the first block would be compiled apart.
        return hidden


@contextmanager
def feed_forward_only_at(block: nn.Module, positions: Tensor) -> Iterator[None]:
    """The MLP, most of a block's work, skips other positions, so the output is wrong at those."""
    mlp = block.get_submodule("mlp")
    # Compiled code is tied to the very function, so that is made once and is told through the MLP.
    shortcut = vars(mlp).setdefault("shortcut", partial(_at_wanted_positions, mlp))
    mlp.wanted_positions = positions
    try:
        with _with_forward(mlp, shortcut):
            yield
    finally:
        del mlp.wanted_positions


def _at_wanted_positions(mlp: Any, hidden: Tensor) -> Tensor:
    output = type(mlp).forward(mlp, hidden.index_select(1, mlp.wanted_positions))
    return output.new_zeros(hidden.shape).index_copy(1, mlp.wanted_positions, output)


@contextmanager
def _with_forward(module: nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    own = vars(module).pop("forward", None)
    module.forward = forward
    try:
        yield
    finally:
        del module.forward
        if own:
            module.forward = own


@contextmanager
def head_only_at(head: nn.Module, rows: Tensor, columns: Tensor) -> Iterator[None]:
    """The logits are then [1, S, V], after whatever else the architecture does to them."""
    with head.register_forward_pre_hook(lambda _, inputs: inputs[0][rows, columns][None]):
        yield
