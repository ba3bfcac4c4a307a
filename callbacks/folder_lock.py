"""Keeps other commands out of what a stage writes to."""

from contextlib import ExitStack
from typing import Any

from lightning.pytorch import Trainer

from cings.errors import CingsError
from cings.runs.folder import RunFolder
from cings.runtime.ranks import Rank
from lightning_modules.base import BaseModule, RunCallback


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
