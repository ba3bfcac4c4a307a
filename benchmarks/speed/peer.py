"""One peer's process: python -m benchmarks.speed.peer FOLDER MODULE.FUNCTION JSON_OPTIONS

With `--borrow` after those, it gets the memory settings that our command line makes for itself.
"""

import json
import pkgutil
import sys
from pathlib import Path

from cings.runtime.allocator import keep_freed_memory
from cings_cli.dispatch import tune_libraries


def main(folder: str, function: str, options: str, *flags: str) -> None:
    if "--borrow" in flags:
        tune_libraries()
        keep_freed_memory()
    import torch  # which reads those settings as it loads

    from benchmarks.speed.record import read_job, write

    # With cuDNN's attention, which plans anew for each length, a peer would be far from its best.
    torch.backends.cuda.enable_cudnn_sdp(False)
    peer = pkgutil.resolve_name(f"benchmarks.speed.{function}")
    job = read_job(Path(folder, "job.json"))
    write(peer(job, **json.loads(options)), Path(folder, "timing.json"))


if __name__ == "__main__":
    main(*sys.argv[1:])
