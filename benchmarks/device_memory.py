"""Compares the memory that `fit` estimates with what it then takes.

python -m benchmarks.device_memory [further options of fit]
"""

import ctypes
import re
import sys
import tempfile
import threading
import time

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from benchmarks.measure import cings, print_header, print_row

_FP32, _BF16 = "--trainer.precision=32", "--trainer.precision=bf16-mixed"
_TWO = "--trainer.devices=2"
_VARIANTS = {
    "fp32": [_FP32],
    "fp32, passes of 512 tokens": [_FP32, "--data.micro_batch_tokens=512"],
    "fp32, activation checkpointing": [_FP32, "--model.activation_checkpointing=true"],
    "bf16": [_BF16],
    "bf16, LoRA": [_BF16, "--config=configs/lora.yaml"],
    "fp32, DDP on two": [_FP32, _TWO, "--trainer.strategy=ddp"],
    "fp32, FSDP on two": [_FP32, _TWO, "--trainer.strategy=fsdp"],
    "bf16, FSDP on two": [_BF16, _TWO, "--trainer.strategy=fsdp"],
}


class _MallocInfo(ctypes.Structure):
    _fields_ = (
        ("before", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("between", ctypes.c_size_t * 2),
        ("on_heap", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )

    @property
    def in_use(self) -> int:
        return int(self.mapped + self.on_heap)


class AllocatedPeak(Callback):
    """Prints the most bytes in use while training, beyond those in use before the model loaded."""

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._mallinfo = ctypes.CDLL(None).mallinfo2
        self._mallinfo.restype = _MallocInfo
        self._floor = self._peak = self._mallinfo().in_use

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        threading.Thread(target=self._watch, daemon=True).start()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        on_gpu = pl_module.device.type == "cuda"
        peak = torch.cuda.max_memory_allocated() if on_gpu else self._peak - self._floor
        print(f"allocated {peak / 1e9}")

    def _watch(self) -> None:
        while True:
            self._peak = max(self._peak, self._mallinfo().in_use)
            time.sleep(0.01)


def main() -> None:
    print_header("run", "estimate, GB", "allocated, GB", "allocated / estimate", "resident, GB")
    with tempfile.TemporaryDirectory() as folder:
        cings("synthesize", "facts", "--out", folder)
        for name, options in _VARIANTS.items():
            run = cings(
                "fit",
                "--config=configs/text_cings.yaml",
                "--config=configs/models/smollm2_135m.yaml",
                f"--data.path={folder}/train.jsonl",
                "--data.global_batch_size=20",
                "--trainer.max_steps=3",
                "--trainer.enable_checkpointing=false",
                "--trainer.callbacks+=benchmarks.device_memory.AllocatedPeak",
                f"--trainer.default_root_dir={folder}/run",
                "--overwrite",
                *options,
                *sys.argv[1:],
            )
            estimate, allocated = (
                max(map(float, re.findall(rf"{word} ([\d.]+)", run.printed)))
                for word in ("estimated", "allocated")
            )
            figures = (f"{allocated:.1f}", f"{allocated / estimate:.2f}")
            print_row(name, estimate, *figures, f"{run.largest_process:.1f}")


if __name__ == "__main__":
    main()
