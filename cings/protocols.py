"""What modules, DataModules and callbacks need of each other, since none imports another."""

from collections.abc import Collection, Mapping
from typing import Any, Protocol, cast

from cings.batches import EvaluationSet
from cings.layout.encoder import Encoder
from cings.models.language_model import LanguageModel
from cings.models.source import ModelSource


class Model(Protocol):
    source: ModelSource
    language_model: LanguageModel
    max_new_tokens: int
    export_dtype: str

    @property
    def training_summary(self) -> Mapping[str, Any]: ...

    @property
    def answer_settings(self) -> Mapping[str, Any]:
        """All about the model and its decoding that can change an answer."""


class Data(Protocol):
    encoder: Encoder
    evaluation: EvaluationSet

    @property
    def training_summary(self) -> Mapping[str, Any]: ...

    @property
    def steps_digest(self) -> str: ...

    def skip_answered(self, ids: Collection[str]) -> None: ...


def model_of(trainer: Any) -> Model:
    return cast(Model, trainer.lightning_module)


def data_of(trainer: Any) -> Data:
    return cast(Data, trainer.datamodule)
