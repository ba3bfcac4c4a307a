"""Shows how a node's memory depends on its number of processes, and on the number of rows.

python -m benchmarks.host_memory
"""

import json
import tempfile
from pathlib import Path

from benchmarks.measure import cings, print_header, print_row

_ONE_STEP = ("--trainer.max_steps=1", "--trainer.accelerator=cpu", "--overwrite")


def by_processes(folder: Path) -> None:
    """LoRA on short rows, so that nearly all of the memory is the model's frozen weights."""
    cings("synthesize", "facts", "--out", folder)
    print_header("strategy", "processes", "all processes, GB", "against one process")
    peaks = []
    for strategy, processes in [("fsdp", 1), ("fsdp", 2), ("fsdp", 4), ("ddp", 2)]:
        run = cings(
            "fit",
            "--config=configs/text_standard.yaml",
            "--config=configs/lora.yaml",
            "--model.pretrained=HuggingFaceTB/SmolLM2-1.7B-Instruct",
            f"--data.path={folder}/train.jsonl",
            "--data.global_batch_size=1",
            "--trainer.precision=32",
            f"--trainer.strategy={strategy}",
            f"--trainer.devices={processes}",
            f"--trainer.default_root_dir={folder}/run",
            *_ONE_STEP,
        )
        peaks.append(run.all_processes)
        print_row(strategy, processes, f"{peaks[-1]:.1f}", f"{peaks[-1] / peaks[0]:.2f}")


def by_rows(folder: Path) -> None:
    """Stage one, on a manifest that names the same few pictures over and over."""
    cings("synthesize", "shapes", "--out", folder)
    captions = json.loads((folder / "captions.json").read_bytes())
    print_header("rows", "peak, GB", "against the fewest", "seconds")
    peaks = []
    for count in (5_950, 59_500, 595_000):
        rows = [captions[number % len(captions)] | {"id": number} for number in range(count)]
        (folder / "manifest.json").write_text(json.dumps(rows))
        run = cings(
            "fit",
            "--config=configs/vlm_pretrain.yaml",
            "--model.pretrained=HuggingFaceTB/SmolLM2-135M",
            "--model.vision_tower=facebook/dinov2-small",
            f"--data.path={folder}/manifest.json",
            f"--data.images={folder}/images",
            f"--data.cache_dir={folder}/cache",
            "--data.global_batch_size=1",
            f"--trainer.default_root_dir={folder}/run",
            *_ONE_STEP,
        )
        peaks.append(run.all_processes)
        figures = (f"{peaks[-1]:.2f}", f"{peaks[-1] / peaks[0]:.2f}", f"{run.seconds:.0f}")
        print_row(f"{count:,}", *figures)


if __name__ == "__main__":
    for table in (by_processes, by_rows):
        with tempfile.TemporaryDirectory() as scratch:
            table(Path(scratch))
        print()
