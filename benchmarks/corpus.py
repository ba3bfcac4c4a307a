"""Shows how chunking and indexing grow, from a folder of documents to ten copies of it.

python -m benchmarks.corpus FOLDER
"""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import Measured, cings, print_header, print_row
from cings.runtime.storage import read_json

_COPIES = (1, 10)


def _indexed(documents: Path, copies: int) -> tuple[int, Measured]:
    with tempfile.TemporaryDirectory() as scratch:
        corpus, index = Path(scratch, "corpus"), Path(scratch, "index")
        for copy in range(copies):
            shutil.copytree(documents, corpus / str(copy))
        run = cings("retrieve", "--corpus", corpus, "--index", index, "--encoder=bm25")
        return sum(read_json(index / "index.json")["shard_sizes"]), run


if __name__ == "__main__":
    print_header("copies", "passages", "seconds", "peak, GB", "time", "memory")
    runs = {copies: _indexed(Path(sys.argv[1]), copies) for copies in _COPIES}
    _, first = runs[1]
    for copies, (passages, run) in runs.items():
        ratios = run.seconds / first.seconds, run.all_processes / first.all_processes
        figures = f"{run.seconds:.0f}", f"{run.all_processes:.2f}"
        print_row(copies, f"{passages:,}", *figures, *(f"{ratio:.2f}x" for ratio in ratios))
