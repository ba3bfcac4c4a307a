"""Works out memory and time for runs that we have not made, from the models' shapes alone.

python -m benchmarks.estimates
"""

from dataclasses import dataclass
from typing import Literal

import torch
from transformers import AutoModelForCausalLM

from benchmarks.measure import print_header, print_row
from benchmarks.shapes import shaped_like
from cings.models.language_model import LanguageModel
from cings.models.lora import Lora
from cings.models.memory import Workload, count_weights, estimate_memory

_SUSTAINED_FLOPS = 0.4 * 312e12  # an assumed 40% of an A100's bf16 peak
_TOWER_WEIGHTS, _IMAGE_POSITIONS = 304e6, 256  # ViT-L/14
_PASS_TOKENS = 8192


@dataclass(frozen=True)
class _Run:
    name: str
    model: str
    trains: Literal["all", "LoRA", "projector"]
    gpus: int
    rows: int = 3 * 29_000  # over all epochs
    row_tokens: int = 500
    batch: int = 128
    has_images: bool = False


_RUNS = [
    _Run("text", "Llama 2 7B", "all", 4),
    _Run("text", "Qwen 2.5 7B", "all", 4),
    _Run("text", "Llama 3.1 8B", "all", 4),
    _Run("text", "Llama 3.1 8B", "LoRA", 4),
    _Run("VLM stage one", "Llama 3.1 8B", "projector", 8, 595_000, 275, 128, True),
    _Run("VLM stage two", "Llama 3.1 8B", "all", 8, 3 * 158_000, 550, 32, True),
    _Run("text", "Llama 3.1 70B", "all", 32),
    _Run("text", "Llama 3.1 70B", "LoRA", 8),
]


def _outline(run: _Run) -> LanguageModel:
    dtype = torch.float32 if run.trains == "all" else torch.bfloat16
    with torch.device("meta"):
        network = AutoModelForCausalLM.from_config(shaped_like(run.model), dtype=dtype)
        network.requires_grad_(run.trains == "all")
        if run.trains == "LoRA":
            network = Lora(16, 32, 0.05, None).attach(network, ())
    return LanguageModel(network, stop_ids=[0])


def main() -> None:
    print_header(
        "run", "model", "trains", "GPUs", "tokens", "GB per GPU", "hours", "checkpoint, GB"
    )
    for run in _RUNS:
        model, tokens = _outline(run), run.rows * run.row_tokens
        micro_batch = min(_PASS_TOKENS, run.batch * run.row_tokens // run.gpus)
        work = Workload(
            micro_batch,
            supervised_share=1,
            compute_bytes=2,
            ranks=run.gpus,
            shards=run.gpus,
            recomputed=True,
        )
        memory = estimate_memory(model, work).total + run.has_images * 4 * _TOWER_WEIGHTS
        # Two for each of: forward, recomputation, the inputs' gradient, the weights' gradient.
        flops: float = (8 if run.trains == "all" else 6) * count_weights(model) * tokens
        flops += run.has_images * 2 * _TOWER_WEIGHTS * _IMAGE_POSITIONS * run.rows
        hours = flops / (run.gpus * _SUSTAINED_FLOPS) / 3600
        saved = 12 * count_weights(model, trained=True)
        figures = (
            f"{tokens / 1e6:.0f} M",
            f"{memory / 1e9:.0f}",
            f"{hours:.1f}",
            f"{saved / 1e9:.1f}",
        )
        print_row(run.name, run.model, run.trains, run.gpus, *figures)


if __name__ == "__main__":
    main()
