"""What the callbacks and the FSDP strategy need of a module, whatever kind of model it holds."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from secrets import token_hex
from typing import Any, Self

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO
from torch import nn

from cings.batches.steps import EpochSummary, global_seed
from cings.errors import CingsError
from cings.evaluation.results import Result
from cings.losses import CrossEntropy, Dpo, loss_name
from cings.models.loading import whole_copy
from cings.models.optimization import Optimization
from cings.models.record import ExportRecord
from cings.models.repository import Repository
from cings.runs.checkpoint import RECORD_KEY, Checkpoint, CheckpointRecord, checkpoint_stamp
from cings.runtime.distributed import Rank
from lightning_modules.checkpoint_io import CheckpointReader
from lightning_modules.hyperparameters import (
    for_a_test,
    log_hyperparameters,
    plain,
    restored_options,
)
from lightning_modules.planning import TrainingPlan
from lightning_modules.token_loss import TokenLossModule
from lightning_modules.trainer import refuse_unsupported

_LOGGED_TRAINER_OPTIONS = (
    "max_epochs",
    "max_steps",
    "gradient_clip_val",
    "precision",
    "world_size",
)


@dataclass(frozen=True)
class Weights:
    """Which weights a module holds.

    `loaded_as` says in what form, and is None before they load. Once they are no longer the
    pretrained ones, `record` says how they were trained, and `stamp` ties saved answers to them.
    """

    loaded_as: Any = None
    record: CheckpointRecord | None = None
    stamp: str | None = None

    def restored_from(self, checkpoint: Checkpoint | None) -> "Weights":
        if not checkpoint:
            return self
        return replace(self, record=checkpoint.record, stamp=checkpoint_stamp(checkpoint.folder))


class RunCallback(Callback):
    def before_weights(self, trainer: Trainer, module: "BaseModule", stage: str) -> None:
        """The rows and the plan are settled. A refusal here has cost no time for loading."""


class BaseModule(TokenLossModule):
    """A module with steps, checkpoints, an export and FSDP, for any kind of model.

    A subclass writes `load_model` and `forward`. Its DataModule gives `TrainingSteps`.
    """

    model: nn.Module
    epoch: EpochSummary  # of the latest `fit`
    plan: TrainingPlan | None = None  # likewise, if the module plans its memory
    dataset_names: Sequence[str] = ()  # those that the present `test` or `predict` asks

    def __init__(self, pretrained: str, optimization: Optimization) -> None:
        super().__init__(optimization)
        self.pretrained = pretrained
        self.weights = Weights()
        self.checkpoint: Checkpoint | None = None  # that the present stage starts from
        self.results: dict[str, Result] = {}  # of the last `test` or `predict`, by dataset

    @classmethod
    def of(cls, trainer: Trainer) -> Self:
        if not isinstance(trainer.lightning_module, cls):
            raise CingsError(f"Our callbacks need a {cls.__name__} or one of its subclasses.")
        return trainer.lightning_module

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | PathLike[str], map_location: Any = None, **options: Any
    ) -> Self:
        """The trained module, with the options that it had. Any that are given here win."""
        checkpoint = Checkpoint.open(Path(checkpoint_path).expanduser())
        module = cls(**restored_options(cls, checkpoint, options))
        module.restore(checkpoint)
        return module.to(map_location or "cpu")

    @abstractmethod
    def load_model(self) -> nn.Module:
        """A new copy on the host, with the pretrained weights."""

    def set_up(self, stage: str) -> None:
        """Settles all that comes before the weights. Lightning has set the DataModule up."""
        if stage == "fit":
            self.epoch = self.datamodule.train_dataloader().summary()

    def write_export(self, model: Any, folder: Path) -> None:
        """By default `model` has `save_pretrained`, as those of transformers do."""
        with ExportRecord(None, self.record.training).writing(folder) as draft:
            model.save_pretrained(draft)

    def in_lockstep(self, step: Callable[[], Any]) -> Any:
        """Under FSDP, all ranks must make equally many forward passes in a step of evaluation."""
        return step()

    @property
    def datamodule(self) -> Any:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    @property
    def record(self) -> CheckpointRecord:
        if not self.weights.record:
            raise CingsError("This module has not been trained, so it has nothing to save.")
        return self.weights.record

    def new_record(self) -> CheckpointRecord:
        """The record of the training that has just been set up."""
        loss, options = self.loss, asdict(self.loss)
        recipe = {**asdict(self.optimization), "loss": loss_name(loss)}
        training = {"base_model": self.pretrained, "learning_rate": self.optimization.learning_rate}
        if type(loss) is Dpo:
            recipe, training = recipe | options, training | {"dpo_beta": loss.beta}
        else:
            recipe["loss_options"] = options
            training |= {} if type(loss) is CrossEntropy else {"loss": loss_name(loss)}
        model = {"pretrained": Repository(self.pretrained).location}
        return CheckpointRecord(model, recipe, None, self.epoch.digest, training)

    def setup(self, stage: str) -> None:
        trainer = self.trainer
        refuse_unsupported(trainer)
        if type(trainer.strategy.checkpoint_io) in (TorchCheckpointIO, CheckpointReader):
            trainer.strategy.checkpoint_io = CheckpointReader(with_optimizer=stage == "fit")
        self.checkpoint = _checkpoint_of(trainer)
        self.set_up(stage)
        if stage == "fit" and self.checkpoint:
            self.checkpoint.record.require_same_run(self.new_record(), self.checkpoint.folder)
        for callback in trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(callback, RunCallback):
                callback.before_weights(trainer, self, stage)

    def configure_model(self) -> None:
        if not self.weights.loaded_as:
            self.model = self.load_model()
            self.weights = replace(self.weights, loaded_as=type(self.model))
        self.model.train(self._is_fitting)

    def on_fit_start(self) -> None:
        self._log_hyperparameters()

    def on_train_start(self) -> None:
        super().on_train_start()
        stamp = self.trainer.strategy.broadcast(token_hex(8))
        self.weights = replace(self.weights, record=self.new_record(), stamp=stamp)
        self._note_steps()

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self._note_steps()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if self._is_fitting:  # A callback saves before our own hook has counted the step.
            self._note_steps()
        checkpoint[RECORD_KEY] = asdict(self.record)
        for key in checkpoint.keys() & {"hyper_parameters", "datamodule_hyper_parameters"}:
            checkpoint[key] = plain(checkpoint[key])

    def on_load_checkpoint(self, checkpoint: Mapping[str, Any]) -> None:
        if not self.checkpoint:
            raise CingsError(
                "This release of Lightning loads checkpoints in a way that is new to us."
            )
        super().on_load_checkpoint(checkpoint)
        self.weights = self.weights.restored_from(self.checkpoint)

    def restore(self, checkpoint: Checkpoint) -> None:
        """Takes its weights, with no Trainer. This module must have the checkpoint's options."""
        self.checkpoint, state = checkpoint, checkpoint.state()
        self.configure_model()
        self.on_load_checkpoint(state)
        for name, weight in self.trained_weights().items():
            state["state_dict"][name].copy_to(weight.detach())

    def export(self, folder: str | PathLike[str]) -> None:
        """Write the trained model as its own library loads it. Every rank calls this."""
        is_writer = bool(self.record) and Rank.of(self._trainer).is_first
        model = whole_copy(self.model, self.load_model, is_wanted=is_writer)
        if is_writer:
            self.write_export(model, Path(folder).expanduser())

    def _note_steps(self) -> None:
        self.record.training["steps"] = self.global_step

    def _log_hyperparameters(self, training: Mapping[str, Any] | None = None) -> None:
        trainer = {name: getattr(self.trainer, name) for name in _LOGGED_TRAINER_OPTIONS}
        trainer["seed"] = getattr(self.datamodule, "seed", global_seed())
        model = {**self.hparams, "loss": loss_name(self.loss), "loss_options": asdict(self.loss)}
        sections = {"model": model, "data": self.datamodule.hparams, "trainer": trainer}
        if training is not None:
            sections = for_a_test(sections, training)
        log_hyperparameters(self.trainer, sections)


def _checkpoint_of(trainer: Trainer) -> Checkpoint | None:
    """The stage's `ckpt_path`, on which the layout and the form of the weights depend.

    Lightning shows it to a module only after both are settled, so it is read from the call.
    """
    frame = inspect.currentframe()
    while frame and not (frame.f_locals.get("self") is trainer and "ckpt_path" in frame.f_locals):
        frame = frame.f_back
    path = frame and frame.f_locals["ckpt_path"]
    return Checkpoint.open(Path(path)) if path else None
