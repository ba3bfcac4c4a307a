"""Guards the run folder: all nodes see it, one command owns it, and it is not cleared early."""

import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch.distributed as dist
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from cings.errors import CingsError
from cings.runs.folder import RunFolder
from cings.runtime.distributed import FOREVER, Rank
from cings.runtime.storage import remove, write_text
from lightning_modules.base import BaseModule, RunCallback


class SharedFolderCheck(Callback):
    def __init__(self, run: RunFolder) -> None:
        self._run = run

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if trainer.num_nodes == 1:
            return
        self._run.root.mkdir(parents=True, exist_ok=True)
        # A new name, since a network file system may remember that an old one was absent.
        probe = self._run.root / f".{trainer.strategy.broadcast(uuid.uuid4().hex)}"
        if trainer.is_global_zero:
            probe.touch()
        trainer.strategy.barrier()
        is_shared = trainer.strategy.reduce_boolean_decision(probe.exists())
        if trainer.is_global_zero:
            probe.unlink()
        if not is_shared:
            raise CingsError(
                f"{self._run.root} is not the same folder on every node. "
                "Put --trainer.default_root_dir on a shared file system."
            )


class FolderLock(RunCallback):
    """The first rank holds the lock for all, and a refusal stops every rank."""

    def __init__(self, run: RunFolder) -> None:
        self._run = run
        self._held = ExitStack()

    def before_weights(self, trainer: Trainer, module: BaseModule, stage: str) -> None:
        parts, refusal = [], ""
        if stage in ("test", "predict"):
            kind = self._run.scored if stage == "test" else self._run.predicted
            parts = [kind / name for name in module.dataset_names]
        if trainer.is_global_zero and stage != "validate":
            try:
                self._held.enter_context(self._run.owned(parts))
            except CingsError as error:
                refusal = str(error)
        if refusal := Rank.of(trainer).gather(refusal)[0]:
            raise CingsError(refusal)

    def teardown(self, *_: Any, **__: Any) -> None:
        self._held.close()

    def on_exception(self, *_: Any) -> None:
        self._held.close()


class RunStart(Callback):
    """Clears the folder once data and weights have loaded, unless the run continues in it."""

    def __init__(self, run: RunFolder, config: str, overwrite: bool) -> None:
        self._run = run
        self._config = config
        self._overwrite = overwrite
        # Listed now, because this run's own file will soon stand among them.
        self._earlier_curves = list(run.tensorboard.glob("events.out.tfevents.*"))

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.fast_dev_run:  # type: ignore[attr-defined]
            return
        path = trainer.ckpt_path
        continuing = self._run.checkpoints.holds(Path(path)) if path else trainer.global_step > 0
        if not continuing:
            self._run.refuse_if_source(BaseModule.of(trainer).pretrained)
        if not (continuing or self._overwrite):
            self._run.refuse_if_used()
        trainer.strategy.barrier()
        if trainer.is_global_zero:
            self._run.remove_drafts()
            if not continuing:
                self._run.clear()
                for path in self._earlier_curves:
                    remove(path)
            if self._config:
                write_text(self._run.config, self._config)
        trainer.strategy.barrier()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Hide what a killed run logged after its last checkpoint.

        The logger's own `purge_step` would do so even for a run that is then refused.
        """
        restart = Event(session_log=SessionLog(status=SessionLog.START))
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger) and trainer.is_global_zero:
                logger.experiment._get_file_writer().add_event(
                    restart, step=trainer.global_step + 1
                )


class LastBarrier(Callback):
    """Keeps all ranks alive until the first has written, since `srun --wait` would kill it."""

    def __init__(self) -> None:
        self._group: Any = None

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if trainer.world_size > 1:  # Making a group takes all ranks, so it cannot wait for the end.
            self._group = dist.new_group(backend="gloo", timeout=FOREVER)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if self._group is not None:
            dist.barrier(self._group)
            dist.destroy_process_group(self._group)
            self._group = None
