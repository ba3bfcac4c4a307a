"""Process-wide settings, which suit a command but which a library should not impose."""

import ctypes
import logging
import platform
import warnings

import transformers

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_NEEDLESS_WARNINGS = (
    "LightningCLI's args parameter",
    ".*dataloader is not resumable",  # Ours find their place from the step count.
    "You're resuming from a checkpoint that ended before the epoch ended",
    "Total length of `list` across ranks is zero",  # No rows are held out for validation.
    ".*LeafSpec.* is deprecated",
    "fan_in_fan_out is set to False",
    "Found .* in eval mode at the start of training",  # The vision tower is meant to be.
)


def prepare_process() -> None:
    _keep_freed_memory()
    transformers.logging.disable_progress_bar()
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in _NEEDLESS_WARNINGS:
        warnings.filterwarnings("ignore", message)


def _keep_freed_memory() -> None:
    """glibc returns each large tensor to the system, and the next step faults it back in."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
