"""Times commands that need no model, beside importing Lightning and a model's code.

python -m benchmarks.start_up
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from benchmarks.measure import print_header, print_row

_ROUNDS, _ROWS = 3, 100
_IMPORTS = "import lightning.pytorch, transformers.models.llama.modeling_llama"


def _seconds(*arguments: object, expecting: int = 0) -> float:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode != expecting:
        sys.exit(done.stderr)
    return time.perf_counter() - start


def _commands(folder: Path) -> dict[str, tuple[object, ...]]:
    for run in (2, 3):
        answers = folder / f"{run}/eval/qa/predictions.jsonl"
        answers.parent.mkdir(parents=True)
        asked = ({"question": f"{n}?", "answer": "Ana"} for n in range(_ROWS))
        rows = (row | {"prediction": "Ana" if n % run else "Bo"} for n, row in enumerate(asked))
        answers.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return {
        "score": ("--predictions", answers),
        "split": ("--data", answers, "--out", folder / "parts"),
        "compare": (folder / "2", folder / "3", "--out", folder / "report"),
        "fit": ("--config", "configs/text_cings.yaml", "--data.path", folder / "absent.jsonl"),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        commands = _commands(Path(scratch))
        ratios: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(_ROUNDS):
            imports = _seconds("-c", _IMPORTS)
            for name, options in commands.items():
                seconds = _seconds("-m", "run", name, *options, expecting=name == "fit")
                ratios[name].append(seconds / imports)
    print_header("command", f"against the imports, which last took {imports:.1f} s")
    for name, found in ratios.items():
        print_row(name, f"{fmean(found):.2f} [{min(found):.2f}, {max(found):.2f}]")
