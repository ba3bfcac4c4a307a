"""Runs the command line in several real processes, joined as a cluster's launcher joins them.

They are forked from one server that has imported torch, which saves ten seconds a process.
"""

import gc
import multiprocessing
import os
import socket
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "cings_cli.stages",
        "peft",
        "open_clip",
        "torch.utils.tensorboard",
        "torch._inductor.compile_fx",  # which bitsandbytes imports, for any run with LoRA
        *(f"transformers.models.{name}.modeling_{name}" for name in ("llama", "clip", "llava")),
    ]
)
_TIMEOUT_SECONDS = 180
SLURM = {"SLURM_JOB_NAME": "job", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NODEID": "0"}


class Job:
    """`prepare(rank)` runs first in each process, and `script(*arguments)` in place of the command
    line. Both must be importable.
    """

    def __init__(self, arguments, devices=1, nodes=1, prepare=None, script=None):
        self._output = Path(tempfile.mkdtemp(dir=Path.cwd()))
        shape = ("--trainer.devices", devices, "--trainer.num_nodes", nodes)
        arguments = [*map(str, (*arguments, *shape))]
        common = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
        self.processes = []
        for rank in range(nodes * devices):
            place = {"NODE_RANK": str(rank // devices), "LOCAL_RANK": str(rank % devices)}
            inputs = (arguments, common | place, rank, self._output, prepare, script)
            self.processes.append(_CONTEXT.Process(target=_run, args=inputs))
            self.processes[-1].start()

    def wait(self):
        """The first failure's exit code, and what all the processes printed."""
        try:
            for process in self.processes:
                process.join(_TIMEOUT_SECONDS)
                assert not process.is_alive(), f"It hangs. {self._printed('err')}"
        finally:
            self.kill()
        code = next((process.exitcode for process in self.processes if process.exitcode), 0)
        return code, self._printed("out"), self._printed("err")

    def kill(self):
        for process in self.processes:
            process.kill()

    def _printed(self, stream):
        return "".join(path.read_text() for path in sorted(self._output.glob(f"*.{stream}")))


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def _run(arguments, environment, rank, output, prepare, script):
    import torch

    from cings_cli import main

    gc.freeze()
    for descriptor, stream in ((1, "out"), (2, "err")):
        os.dup2(os.open(output / f"{rank}.{stream}", os.O_WRONLY | os.O_CREAT), descriptor)
    os.environ.update(environment)
    torch.set_num_threads(1)
    if prepare:
        prepare(rank)
    script(*arguments) if script else main(arguments)
