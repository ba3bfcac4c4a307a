"""Process-wide settings, which suit a command but which a library should not impose."""

import logging
import os
import threading
import warnings

import joblib
import torch
import transformers

from cings.errors import is_out_of_space
from cings.runtime.allocator import keep_freed_memory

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
    keep_freed_memory()
    if not os.environ.keys() & {"OMP_NUM_THREADS", "MKL_NUM_THREADS"}:
        # torch counts the host's cores, of which a container's quota may grant only a few.
        torch.set_num_threads(min(torch.get_num_threads(), joblib.cpu_count()))
    threading.excepthook = _unless_out_of_space
    # cuDNN builds a plan for each shape, and decoding has a new shape at every token.
    torch.backends.cuda.enable_cudnn_sdp(False)
    transformers.logging.disable_progress_bar()
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in _NEEDLESS_WARNINGS:
        warnings.filterwarnings("ignore", message)


def _unless_out_of_space(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard's thread hands its error to the next call of the main one, which explains it."""
    if not is_out_of_space(failure.exc_value):
        threading.__excepthook__(failure)
