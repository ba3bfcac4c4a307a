"""The GPU's tests on an emulated CUDA runtime, where one lies beside the repository.

It runs torch's own CUDA code, and computes the values on the CPU. It says nothing of real kernels.
"""

import os
import shutil
import subprocess
import sys

import pytest
import torch

from files import REPOSITORY

EMULATOR = REPOSITORY.parent / "shared/tools"


@pytest.mark.parametrize(
    "files", ["test_commands.py", "test_waiting.py test_attention_and_decoding.py"]
)
def test_they_pass(files, tmp_path):
    if not (EMULATOR.exists() and shutil.which("gcc") and torch.version.cuda):
        pytest.skip("the emulator is not here, or gcc or a CUDA build of torch is missing")
    # Processes that a test starts are not emulated, and nor is compiled code.
    arguments = ["-q", "-pno:cacheprovider", "-k", "not fsdp and not sharded and not compiled"]
    arguments += [f"tests/gpu/{name}" for name in files.split()]
    environment = os.environ | {
        "NULL_GPUS": "1",
        "PYTHONPATH": str(EMULATOR),
        "TMPDIR": str(tmp_path),
    }
    done = subprocess.run(
        [sys.executable, "tests/emulation.py", *arguments],
        cwd=REPOSITORY,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
    assert " passed" in done.stdout and "skipped" not in done.stdout
