"""`fit`, `validate`, `test` and `predict`."""

import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from jsonargparse import Namespace
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar as AnyProgressBar
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from callbacks.answer_writer import AnswerWriter
from callbacks.checkpoint import LastCheckpoint, StreamingCheckpointIO
from callbacks.export import Export
from callbacks.progress import ProgressBar
from callbacks.run_start import RunStart
from callbacks.samples import SampleGenerations
from callbacks.throughput import Throughput
from cings.errors import CingsError
from cings.runs.checkpoint import CheckpointRecord
from cings.runs.folder import RunFolder
from cings_cli.configured import ConfiguredCommand


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    stage = _Stage(command, description, arguments)
    with redirect_stdout(sys.stderr):  # Progress bars must not get among the results.
        scores = stage.run()
    if scores and stage.trainer.is_global_zero:
        print(json.dumps(scores, indent=2))


class _Stage(ConfiguredCommand):
    """Adds the run folder, and the callbacks that fill it."""

    def run(self) -> Mapping[str, Any] | None:
        if self.checkpoint:  # Set early, since it decides how the model is built.
            self.trainer.ckpt_path = self.checkpoint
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
        name = self.config.ckpt_path
        self.checkpoint = self.folder.checkpoint if name == "last" else name and Path(name)
        if self.checkpoint:
            self._adopt(CheckpointRecord.read(self.checkpoint))
        super().before_instantiate_classes()
        if self.command == "fit":
            self._require_length()
        if self.command == "fit" and not self._continues_own_run:
            self._protect_earlier_run()

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        options = self.config_init.trainer
        kwargs["callbacks"] = self._callbacks(_as_list(options.callbacks))
        kwargs["plugins"] = options.plugins or [StreamingCheckpointIO()]
        if self.command in ("test", "predict"):
            kwargs["logger"] = False
        elif options.logger in (None, True):
            kwargs["logger"] = TensorBoardLogger(
                self.folder.tensorboard, name="", version="", default_hp_metric=False
            )
        try:
            return super().instantiate_trainer(**kwargs)
        except (MisconfigurationException, ValueError, TypeError) as error:
            raise CingsError(f"--trainer: {error}") from error

    @property
    def _continues_own_run(self) -> bool:
        own = self.folder.checkpoint.parent.resolve()
        return bool(self.checkpoint) and self.checkpoint.resolve().parent == own

    def _adopt(self, record: CheckpointRecord) -> None:
        """A checkpoint's weights only make sense on their own base model, in their own layout."""
        if not all(option in self.config.model for option in record.model):
            raise CingsError(
                f"{self.checkpoint} is not of a {self.config.model_class}. "
                "Pass its run's config.yaml as --config."
            )
        self.config.model.update(Namespace(record.model))
        data = self.config.data
        for option, value in asdict(record.layout).items():
            if option in data and data[option] is None:
                data[option] = value

    def _require_length(self) -> None:
        """Lightning would train for 1,000 epochs, or export a model that it never trained."""
        options = self.config.trainer
        limits = {options.max_epochs, options.max_steps} - {None, -1}
        if not (limits and all(limits)) and not options.fast_dev_run:
            lack = "steps" if limits else "end"
            raise CingsError(f"Training has no {lack}. Set --trainer.max_epochs or .max_steps.")

    def _protect_earlier_run(self) -> None:
        if Path(self.config.model.pretrained).resolve() == self.folder.export.resolve():
            raise CingsError(
                f"This run would replace {self.folder.export}, the model that it starts from. "
                "Choose another --trainer.default_root_dir."
            )
        if not self.config.overwrite:
            self.folder.refuse_if_used()

    def _callbacks(self, given: list[Callback]) -> list[Callback]:
        options, config = self.config.trainer, self.resolved_config()
        has_bar = any(isinstance(callback, AnyProgressBar) for callback in given)
        ours: list[Callback] = [SampleGenerations()]
        if self.command in ("test", "predict"):
            self.answers = AnswerWriter(self.folder, config, self.config.overwrite)
            ours.append(self.answers)
        if self.command == "fit":
            ours.append(Throughput())
        if self.command == "fit" and not options.fast_dev_run:
            ours += [RunStart(self.folder, config, self._continues_own_run), Export(self.folder)]
            if options.enable_checkpointing is not False:
                ours.append(LastCheckpoint(self.folder.checkpoint))
        if options.enable_progress_bar is not False and not has_bar:
            ours.append(ProgressBar())  # after Throughput, whose figure it shows
        return [*ours, *given]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
