"""Shows how time and memory grow with the number of rows, and with their length.

python -m benchmarks.growth
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Measured, cings, print_header, print_row

_PASSAGE = "The river town was built by a king in the year of the long war, and has one bridge. "
_TOKENS_PER_SENTENCE = 20


def by_text_rows(folder: Path) -> Iterator[tuple[int, Measured]]:
    """With LoRA, so that the optimizer's state does not hide what the rows take."""
    for count in (2_900, 29_000, 290_000):
        rows = _text_rows(folder, count, tokens=400)
        yield count, _one_step(folder, "text_cings", "--config=configs/lora.yaml", *rows)


def by_image_rows(folder: Path) -> Iterator[tuple[int, Measured]]:
    """Stage one, on a manifest that names the same few images over and over."""
    cings("synthesize", "shapes", "--out", folder)
    captions = json.loads((folder / "captions.json").read_bytes())
    data = (f"--data.path={folder}/manifest.json", f"--data.images={folder}/images")
    tower = "--model.vision_tower=facebook/dinov2-small"
    for count in (5_950, 59_500, 595_000):
        rows = [captions[number % len(captions)] | {"id": number} for number in range(count)]
        (folder / "manifest.json").write_text(json.dumps(rows))
        yield count, _one_step(folder, "vlm_pretrain", tower, *data)


def by_context_tokens(folder: Path) -> Iterator[tuple[int, Measured]]:
    for tokens in (400, 2_000, 4_000):
        rows = _text_rows(folder, 1, tokens)
        yield tokens, _one_step(folder, "text_cings", "--config=configs/lora.yaml", *rows)


def _text_rows(folder: Path, count: int, tokens: int) -> tuple[str, str]:
    path, context = folder / "rows.jsonl", _PASSAGE * (tokens // _TOKENS_PER_SENTENCE)
    with path.open("w") as file:
        for number in range(count):
            row = {"question": f"Who built town {number}?", "context": context, "answer": "A king"}
            print(json.dumps(row), file=file)
    return f"--data.path={path}", "--data.max_length=8192"


def _one_step(folder: Path, config: str, *options: str) -> Measured:
    return cings(
        "fit",
        f"--config=configs/{config}.yaml",
        *options,
        "--model.pretrained=HuggingFaceTB/SmolLM2-135M",
        f"--data.cache_dir={folder}/cache",
        "--data.global_batch_size=1",
        "--trainer.max_steps=1",
        "--trainer.accelerator=cpu",
        f"--trainer.default_root_dir={folder}/run",
        "--overwrite",
    )


if __name__ == "__main__":
    for series in (by_text_rows, by_image_rows, by_context_tokens):
        print_header(series.__name__.removeprefix("by_").replace("_", " "), "peak, GB", "seconds")
        with tempfile.TemporaryDirectory() as scratch:
            for size, run in series(Path(scratch)):
                print_row(f"{size:,}", f"{run.all_processes:.2f}", f"{run.seconds:.0f}")
        print()
