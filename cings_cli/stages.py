"""`fit`, `validate`, `test` and `predict`."""

import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, cast

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar as AnyProgressBar
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from callbacks.answer_writer import AnswerWriter
from callbacks.attention_figures import AttentionFigures
from callbacks.checkpoint import SaveCheckpoints
from callbacks.checkpoint_io import FolderCheckpointIO
from callbacks.export import Export
from callbacks.last_barrier import LastBarrier
from callbacks.plan import Plan
from callbacks.progress import ProgressBar
from callbacks.run_start import RunStart
from callbacks.samples import SampleGenerations
from callbacks.shared_folder import SharedFolderCheck
from callbacks.stop_signals import StopSignals
from callbacks.throughput import Throughput
from cings.errors import CingsError
from cings.protocols import Model, data_of
from cings.runs.folder import RunFolder
from cings_cli.configured import ConfiguredCommand
from cings_cli.failures import explaining_failures
from cings_cli.fitting import trainer_that_fits
from cings_cli.resuming import offering_an_earlier_one


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    stage = _Stage(command, description, arguments)
    with (
        redirect_stdout(sys.stderr),  # Progress bars must not get among the results.
        offering_an_earlier_one(stage.checkpoint.folder if stage.checkpoint else None),
        explaining_failures(stage.trainer),
    ):
        scores = stage.run()
    if scores and stage.trainer.is_global_zero:
        print(json.dumps(scores, indent=2))
    is_asking = command in ("test", "predict") and stage.trainer.is_global_zero
    if is_asking and (shortfall := data_of(stage.trainer).shortfall):
        raise CingsError(f"These were left out. The same command adds them later.\n{shortfall}")


class _Stage(ConfiguredCommand):
    """Adds the run folder, and the callbacks that fill it."""

    def run(self) -> Mapping[str, Any] | None:
        if self.checkpoint:  # Set early, since it decides how the model is built.
            self.trainer.ckpt_path = self.checkpoint.folder
        stage = partial(
            getattr(self.trainer, self.command),
            self.model,
            datamodule=self.datamodule,
            weights_only=True,
        )
        match self.command:
            case "validate":
                return stage(verbose=False)[0]
            case "test":
                stage(verbose=False)
                return self.answers.scores
            case "predict":
                stage(return_predictions=False)
            case "fit":
                stage()
        return None

    def before_instantiate_classes(self) -> None:
        self.folder = RunFolder(self.run_root)
        self.config.trainer.default_root_dir = str(self.folder.root)
        super().before_instantiate_classes()
        if self.command == "fit":
            self._require_length()
        if self.command == "fit" and not self._continues_own_run:
            self._protect_earlier_run()

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        options, fitting = self.config_init.trainer, self.command == "fit"
        kwargs["callbacks"] = self._callbacks(_as_list(options.callbacks))
        kwargs["plugins"] = [*_as_list(options.plugins), FolderCheckpointIO(fitting)]
        if self.command in ("test", "predict"):
            kwargs["logger"] = False
        elif options.logger in (None, True):
            kwargs["logger"] = TensorBoardLogger(
                self.folder.tensorboard, name="", version="", default_hp_metric=False
            )
        build, model = partial(self._trainer, **kwargs), cast(Model, self.model)
        tokens = self.config.data.get("micro_batch_tokens", 0)
        return trainer_that_fits(build, model, fitting, self._is_automatic, tokens)

    @property
    def _is_automatic(self) -> bool:
        return self.config.trainer.strategy == "auto"

    def _trainer(self, **kwargs: Any) -> Trainer:
        try:
            return super().instantiate_trainer(**kwargs)
        except (MisconfigurationException, ValueError, TypeError) as error:
            raise CingsError(f"--trainer: {error}") from error

    @property
    def _continues_own_run(self) -> bool:
        own = self.folder.checkpoints.folder.resolve()
        return self.checkpoint is not None and self.checkpoint.folder.resolve().parent == own

    def _require_length(self) -> None:
        """Lightning would train for 1,000 epochs, or export a model that it never trained."""
        options = self.config.trainer
        limits = {options.max_epochs, options.max_steps} - {None, -1}
        if not (limits and all(limits)) and not options.fast_dev_run:
            lack = "steps" if limits else "end"
            raise CingsError(f"Training has no {lack}. Set --trainer.max_epochs or .max_steps.")

    def _protect_earlier_run(self) -> None:
        if (
            Path(self.config.model.pretrained).expanduser().resolve()
            == self.folder.export.resolve()
        ):
            raise CingsError(
                f"This run would replace {self.folder.export}, the model that it starts from. "
                "Choose another --trainer.default_root_dir."
            )
        if not self.config.overwrite:
            self.folder.refuse_if_used()

    def _callbacks(self, given: list[Callback]) -> list[Callback]:
        options, config = self.config.trainer, self.resolved_config()
        has_bar = any(isinstance(callback, AnyProgressBar) for callback in given)
        ours: list[Callback] = [SharedFolderCheck(self.folder), SampleGenerations()]
        save = None
        if self.command == "fit":
            ours += [Plan(self._is_automatic), Throughput()]
        if self.command == "fit" and not options.fast_dev_run:
            ours.append(RunStart(self.folder, config, self.checkpoint, self._continues_own_run))
            ours.append(Export(self.folder))
            if options.enable_checkpointing is not False:
                policy = self.config_init.checkpoints
                ours.append(saver := SaveCheckpoints(self.folder.checkpoints, policy))
                save = saver.save
        ours.append(StopSignals(save))
        if options.enable_progress_bar is not False and not has_bar:
            ours.append(ProgressBar())  # after Throughput, whose figure it shows
        if self.command in ("test", "predict"):
            self.answers = AnswerWriter(
                self.folder,
                config,
                self.config.overwrite,
                self.config_init.scoring,
                self.config_init.judge,
            )
            ours.append(self.answers)  # after the bar, so that its messages start a line
        return [*ours, AttentionFigures(self.folder), *given, LastBarrier()]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
