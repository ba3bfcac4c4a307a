"""QLoRA beside plain LoRA: the same steps on the same rows, and the loss on held-out ones.

python -m benchmarks.quantization ROWS [more options of fit]
"""

import re
import sys
import tempfile
from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks.measure import cings, print_header, print_row

_FIT = (
    *("--config=configs/text_cings.yaml", "--config=configs/lora.yaml"),
    *("--model.pretrained=HuggingFaceTB/SmolLM2-360M-Instruct", "--model.learning_rate=5e-4"),
    *("--data.sample=96", "--data.validation_size=32", "--data.global_batch_size=4"),
    *("--trainer.max_epochs=1", "--model.max_new_tokens=1", "--trainer.enable_checkpointing=false"),
)


def _figures(rows: str, *options: str) -> list[float]:
    with tempfile.TemporaryDirectory() as scratch:
        place = f"--trainer.default_root_dir={scratch}"
        run = cings("fit", *_FIT, f"--data.path={rows}", place, *options)
        log = EventAccumulator(str(Path(scratch, "tensorboard"))).Reload()
        loss, peak = (log.Scalars(tag)[-1].value for tag in ("val/loss", "train/peak_memory_gb"))
    (weights,) = re.findall(r"([\d.]+) GB for weights", run.printed)
    return [loss, float(weights), peak]


if __name__ == "__main__":
    print_header("method", "held-out loss", "weights and optimizer, GB", "peak, GB")
    for name, options in {"LoRA": (), "QLoRA": ("--model.quantization=nf4",)}.items():
        loss, weights, peak = _figures(*sys.argv[1:], *options)
        print_row(name, f"{loss:.3f}", weights, f"{peak:.2f}")
