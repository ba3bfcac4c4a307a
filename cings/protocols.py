"""What modules, DataModules and callbacks need of each other, since none imports another."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol, cast

from cings.batches.packing import EvaluationSet, TrainingSet, TrainingStep
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.models.language_model import LanguageModel
from cings.models.lora import Lora
from cings.models.source import ModelSource
from cings.runs.checkpoint_record import CheckpointRecord


class Model(Protocol):
    source: ModelSource
    language_model: LanguageModel
    max_new_tokens: int | None
    activation_checkpointing: bool
    result_suffix: str  # for the names of datasets

    @property
    def record(self) -> CheckpointRecord: ...

    @property
    def answer_settings(self) -> Mapping[str, Any]:
        """All about the model and its decoding that can change an answer."""

    def check_source(self, chat_tokenizer: ChatTokenizer) -> None: ...

    def outline(self, precision: str, fitting: bool, lora: Lora | None = None) -> LanguageModel:
        """The model on the meta device, as it would be loaded or with another `lora`."""

    def export(self, folder: Path) -> None:
        """Every process calls this, and the first writes."""


class Data(Protocol):
    chat_tokenizer: ChatTokenizer
    training: TrainingSet
    image_count: int

    @property
    def evaluations(self) -> tuple[EvaluationSet, ...]: ...

    @property
    def average_name(self) -> str | None:
        """In `metrics.json`, if the datasets' scores are to be averaged."""

    @property
    def shortfall(self) -> str | None:
        """Which benchmarks of a whole suite are unavailable, and why. None if it is no suite."""

    @property
    def training_summary(self) -> Mapping[str, Any]: ...

    def train_dataloader(self) -> Iterable[TrainingStep]: ...

    def skip_answered(self, dataset: str, ids: Collection[str]) -> None: ...


def model_of(trainer: Any) -> Model:
    return cast(Model, trainer.lightning_module)


def data_of(trainer: Any) -> Data:
    return cast(Data, trainer.datamodule)
