"""The attention probe's memory at two lengths of context, beside transformers' eager attention.

python -m benchmarks.probe_memory      # Linux only
"""

import ctypes
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch

from benchmarks.measure import print_header, print_row
from cings.models.loading import load_model
from cings.models.source import ModelSource
from cings.probe.attention import AttentionTally, query_count, segments_of, visit_attention

_MODEL, _ANSWER_TOKENS = "HuggingFaceTB/SmolLM2-135M", 16
_LENGTHS = {"probe": (400, 2000, 4000), "eager": (400, 2000)}  # Eager needs 17 GB at 4,000.


@torch.no_grad()
def added_megabytes(method: str, length: int) -> float:
    source = ModelSource(_MODEL)
    model = load_model(source, source.chat_tokenizer(), torch.float32, packed=method == "probe")
    prompt, answer = np.split(
        np.random.default_rng(0).integers(100, 9000, length + _ANSWER_TOKENS), [length]
    )
    ctypes.CDLL(None).malloc_trim(0)  # Or room that loading left behind would be reused unseen.
    Path("/proc/self/clear_refs").write_text("5")  # The peak so far is that of loading.
    before = _peak_megabytes()
    if method == "probe":
        scope = model.causal_lm.config
        roles, ids = np.zeros(length, np.uint8), [*prompt.tolist(), *answer.tolist()]
        segments, lead = segments_of(roles, _ANSWER_TOKENS, sink_tokens=1), query_count(roles)
        layers, heads = range(scope.num_hidden_layers), range(scope.num_attention_heads)
        tally = AttentionTally(segments, layers, heads, lead)
        visit_attention(model, ids[: length - lead], ids[length - lead :], None, tally.add)
    else:
        model.causal_lm.set_attn_implementation("eager")
        model.causal_lm.base_model(torch.tensor([[*prompt, *answer]]), output_attentions=True)
    return _peak_megabytes() - before


def _peak_megabytes() -> float:
    (line,) = (
        one for one in Path("/proc/self/status").read_text().splitlines() if one.startswith("VmHWM")
    )
    return int(line.split()[1]) / 1000


def main() -> None:
    print_header("method", "context tokens", "MB above the model", "against 400 tokens")
    for method, lengths in _LENGTHS.items():
        with ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
        ) as pool:
            sizes = list(pool.map(added_megabytes, [method] * len(lengths), lengths))
        for length, size in zip(lengths, sizes, strict=True):
            print_row(method, f"{length:,}", f"{size:,.0f}", f"{size / sizes[0]:.1f}x")


if __name__ == "__main__":
    main()
