"""Turns the ways in which a long run dies into messages, and leaves no process behind."""

import atexit
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from torch._dynamo.exc import BackendCompilerFailed

from cings.errors import CingsError, first_line
from cings.runtime.devices import is_out_of_memory
from lightning_modules.planning import memory_advice

# On a CPU, torch tells this apart from other RuntimeErrors only by its text.
_LOST_CONNECTION = "gloo/transport"


@contextmanager
def explaining_failures(trainer: Trainer) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if trainer.strategy.launcher:  # The others would wait for this one, holding their GPUs.
            trainer.strategy.launcher.kill(getattr(signal, "SIGKILL", signal.SIGTERM))
        if torch.distributed.is_initialized() and "nccl" in torch.distributed.get_backend():
            atexit.register(_exit_at_once)
        cause = first_line(error)
        if is_out_of_memory(error):
            raise CingsError(f"Out of memory. {memory_advice(trainer)} ({cause})") from error
        if isinstance(error, torch.distributed.DistError) or _LOST_CONNECTION in cause:
            raise CingsError(
                f"Another rank has stopped or cannot be reached; see its output. ({cause})"
            ) from error
        if isinstance(error, BackendCompilerFailed):
            raise CingsError(
                f"Cannot compile here. Set --model.compile false. ({cause})"
            ) from error
        # Lightning checks some options only once it knows the rows and the checkpoint.
        is_of_an_option = isinstance(error, ValueError) and cause.lstrip().startswith("`")
        if isinstance(error, MisconfigurationException) or is_of_an_option:
            raise CingsError(f"--trainer: {cause.strip()}") from error
        raise


def _exit_at_once() -> None:
    """Runs before Lightning shuts NCCL down, which can wait for the other ranks for good."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(1)
