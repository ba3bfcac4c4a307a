"""`fit`, `validate`, `test` and `predict`, and messages for the ways in which a long run dies."""

import atexit
import json
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import partial
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from torch._dynamo.exc import BackendCompilerFailed

from callbacks import default_callbacks
from callbacks.audit import AuditExport
from cings.batches.prompt_builder import Suite
from cings.batches.steps import USUAL_MICRO_BATCH_TOKENS
from cings.errors import CingsError, first_line
from cings.evaluation.evaluation import OutputFolder
from cings.reports.page import Report
from cings.runs.folder import RunFolder
from cings.runs.resuming import suggest_previous_checkpoint
from cings.runtime.devices import is_out_of_memory
from cings.scoring.scores import condition_of
from cings_cli.configured import ConfiguredCommand, served_evaluation
from cings_cli.tables import print_report
from lightning_modules.checkpoint_io import FolderCheckpointIO
from lightning_modules.planning import memory_advice, trainer_that_fits
from lightning_modules.pretrained import PretrainedModule

# On a CPU, torch tells this apart from other RuntimeErrors only by its text.
_LOST_CONNECTION = "gloo/transport"

_Outcome = tuple[Mapping[str, Any] | None, Suite | None]  # what the first rank has to tell


@contextmanager
def explaining_failures(trainer: Trainer) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if trainer.strategy.launcher:  # The others would wait for this one, holding their GPUs.
            trainer.strategy.launcher.kill(getattr(signal, "SIGKILL", signal.SIGTERM))
        if torch.distributed.is_initialized() and "nccl" in torch.distributed.get_backend():
            atexit.register(_exit_at_once)
        cause = first_line(error)
        if is_out_of_memory(error):
            raise CingsError(f"Out of memory. {memory_advice(trainer)} ({cause})") from error
        if isinstance(error, torch.distributed.DistError) or _LOST_CONNECTION in cause:
            raise CingsError(
                f"Another rank has stopped or cannot be reached; see its output. ({cause})"
            ) from error
        if isinstance(error, BackendCompilerFailed):
            raise CingsError(
                f"Cannot compile here. Set --model.compile false. ({cause})"
            ) from error
        # Lightning checks some options only once it knows the rows and the checkpoint.
        is_of_an_option = isinstance(error, ValueError) and cause.lstrip().startswith("`")
        if isinstance(error, MisconfigurationException) or is_of_an_option:
            raise CingsError(f"--trainer: {cause.strip()}") from error
        raise


def _exit_at_once() -> None:
    """Runs before Lightning shuts NCCL down, which can wait for the other ranks for good."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(1)


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    stage = _Stage(command, description, arguments)
    with redirect_stdout(sys.stderr):  # Progress bars must not get among the results.
        scores, suite = stage.ask_server() if stage.endpoint else stage.run()
    if report := stage.report(scores):
        print_report(report)
    elif scores:
        print(json.dumps(scores, indent=2))
    if suite and suite.shortfall:
        raise CingsError(
            f"These were left out. The same command adds them later.\n{suite.shortfall}"
        )


class _Stage(ConfiguredCommand):
    """Adds the run folder, and the callbacks that fill it."""

    def run(self) -> _Outcome:
        with (
            suggest_previous_checkpoint(self.checkpoint.folder if self.checkpoint else None),
            explaining_failures(self.trainer),
        ):
            scores = self._run_trainer()
        if not self.trainer.is_global_zero:
            return None, None
        return scores, getattr(self.datamodule, "suite", None)

    def ask_server(self) -> _Outcome:
        assert self.endpoint
        destination = OutputFolder(self.folder, self.config.overwrite, self.resolved_config())
        evaluation = served_evaluation(
            self.command, self.endpoint, self.config_init, self.config.model, destination
        )
        scores = {name: result.scores for name, result in evaluation.run().items()}
        return scores if self.command == "test" else None, evaluation.suite

    def report(self, scores: Mapping[str, Any] | None) -> Report | None:
        """What to show in place of the scores. A program that reads those gets its JSON."""
        if self.command == "fit":
            audits = (one for one in self.trainer.callbacks if isinstance(one, AuditExport))  # type: ignore[attr-defined]
            return next((one.report for one in audits), None)
        is_audit = self.command == "test" and scores and any(map(condition_of, scores.values()))
        return Report.of([self.folder.root]) if is_audit and sys.stdout.isatty() else None

    def _run_trainer(self) -> Mapping[str, Any] | None:
        stage = partial(
            getattr(self.trainer, self.command),
            self.model,
            datamodule=self.datamodule,
            ckpt_path=self.checkpoint and self.checkpoint.folder,
            weights_only=True,
        )
        match self.command:
            case "validate":
                return stage(verbose=False)[0]
            case "test":
                stage(verbose=False)
                return {name: result.scores for name, result in self.model.results.items()}
            case "predict":
                stage(return_predictions=False)
            case "fit":
                stage()
        return None

    def before_instantiate_classes(self) -> None:
        self.folder = RunFolder(self.run_root)
        self.config.trainer.default_root_dir = str(self.folder.root)
        self.folder.require_free(wholly=self.command == "fit")  # before any rows are read
        super().before_instantiate_classes()
        if self.command != "fit":
            return
        self._require_length()
        if not (self.checkpoint and self.folder.checkpoints.holds(self.checkpoint.folder)):
            self.folder.refuse_if_source(self.config.model.pretrained)
            if not self.config.overwrite:
                self.folder.refuse_if_used()

    def instantiate_trainer(self, **kwargs: Any) -> Any:
        if self.endpoint:
            return None
        options, fitting = self.config_init.trainer, self.command == "fit"
        kwargs["callbacks"] = self._callbacks(_as_list(options.callbacks))
        kwargs["plugins"] = [*_as_list(options.plugins), FolderCheckpointIO(fitting)]
        if self.command == "predict":
            kwargs["logger"] = False
        tokens = self.config.data.get("micro_batch_tokens") or USUAL_MICRO_BATCH_TOKENS
        build = partial(self._trainer, **kwargs)
        if not isinstance(self.model, PretrainedModule):  # Only it can outline its memory.
            return build()
        is_automatic = self.config.trainer.strategy == "auto"
        return trainer_that_fits(build, self.model, fitting, is_automatic, tokens)

    def _trainer(self, **kwargs: Any) -> Trainer:
        try:
            return super().instantiate_trainer(**kwargs)
        except (MisconfigurationException, ValueError, TypeError) as error:
            raise CingsError(f"--trainer: {error}") from error

    def _require_length(self) -> None:
        """Refuses a training with no steps or no end. Lightning would take 1,000 epochs."""
        options = self.config.trainer
        limits = {options.max_epochs, options.max_steps} - {None, -1}
        if not (limits and all(limits)) and not options.fast_dev_run:
            lack = "steps" if limits else "end"
            raise CingsError(f"Training has no {lack}. Set --trainer.max_epochs or .max_steps.")

    def _callbacks(self, given: list[Callback]) -> list[Callback]:
        options, built = self.config.trainer, self.config_init
        has_bar = any(isinstance(callback, ProgressBar) for callback in given)
        *ours, last = default_callbacks(
            self.folder.root,
            overwrite=self.config.overwrite,
            checkpoints=None if options.enable_checkpointing is False else built.checkpoints,
            judge=built.judge,
            scoring=built.scoring,
            config=self.resolved_config(),
            progress_bar=options.enable_progress_bar is not False and not has_bar,
            audit=self.config.audit,
        )
        return [*ours, *given, last]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
