"""Things that befall a run, made to happen at a chosen moment."""

import itertools
import os
import resource
import signal
import sys

from lightning.pytorch import Callback


class SignalAt(Callback):
    def __init__(self, name: str, step: int, validating: bool, rank: int) -> None:
        self._signal = signal.Signals[name]
        self._moment = (step, validating, rank)

    def on_train_batch_start(self, trainer, *_):
        self._send_if((trainer.global_step + 1, False, trainer.global_rank))

    def on_validation_batch_end(self, trainer, *_):
        self._send_if((trainer.global_step, True, trainer.global_rank))

    def on_test_batch_end(self, trainer, module, outputs, batch, index):
        self._send_if((index + 1, False, trainer.global_rank))

    def _send_if(self, moment):
        if moment == self._moment:
            os.kill(os.getpid(), self._signal)


def signal_at(name, step, validating=False, rank=0):
    """Options with which one process gets a signal during a step, counted from 1."""
    settings = f"name: {name}, step: {step}, validating: {validating}, rank: {rank}"
    return "--trainer.callbacks+", f"{{class_path: faults.SignalAt, init_args: {{{settings}}}}}"


def kill_at_file_operation(number, rank):
    """SIGKILL just before this process's nth change to its checkpoints or its export."""
    operations = itertools.count(1)

    def watch(event, arguments):
        changes = event in ("os.mkdir", "os.chmod", "os.rename", "os.symlink", "os.rmdir")
        is_ours = changes and any(name in str(arguments) for name in (".ckpt", ".export"))
        if is_ours and next(operations) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)


def fill_disk_of_last_process(processes, rank):
    """Writes fail as on a full disk, once a file is larger than any but a checkpoint's."""
    if rank == processes - 1:
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
