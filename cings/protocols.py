"""What modules, DataModules and callbacks need of each other, since none imports another."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Protocol, cast

from cings.batches import EvaluationSet
from cings.layout.encoder import Encoder
from cings.models.source import ModelSource


class Model(Protocol):
    source: ModelSource
    max_new_tokens: int

    @property
    def training_summary(self) -> Mapping[str, Any]: ...

    @property
    def answer_settings(self) -> Mapping[str, Any]:
        """All about the model and its decoding that can change an answer."""

    def check_source(self) -> None: ...

    def export(self, training: dict[str, Any], folder: Path) -> None: ...


class Data(Protocol):
    encoder: Encoder
    evaluation: EvaluationSet
    picture_count: int

    @property
    def training_summary(self) -> Mapping[str, Any]: ...

    @property
    def steps_digest(self) -> str: ...

    def skip_answered(self, ids: Collection[str]) -> None: ...


def model_of(trainer: Any) -> Model:
    return cast(Model, trainer.lightning_module)


def data_of(trainer: Any) -> Data:
    return cast(Data, trainer.datamodule)
