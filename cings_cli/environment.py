"""Settings that must be made before torch loads. A user's own variables win."""

import os
import sys
from pathlib import Path
from types import ModuleType


def tune_libraries() -> None:
    # oneDNN keeps code for a thousand shapes, but no packed length comes again soon.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "64")
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for large tensors
    # Micro-batches differ a little in length. With rounded sizes they reuse a GPU's cached memory.
    if "PYTORCH_ALLOC_CONF" not in os.environ:
        os.environ.setdefault("PYTORCH_CUDA_ALLOC_CONF", "roundup_power2_divisions:16")
    # Where TensorFlow is installed, TensorBoard would load it. This is its switch against that.
    sys.modules.setdefault("tensorboard.compat.notf", ModuleType("notf"))
    # An idle OpenMP thread spins for milliseconds, on a core that the thread it awaits may need.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
