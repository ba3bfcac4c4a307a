"""What every engine is, and the one that stands for a user's function."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from cings.batches.prompts import USUAL_BATCH_SIZE, EvaluationBatch, Prompt
from cings.data.native_rows import native_row
from cings.data.predictions import Prediction
from cings.errors import CingsError
from cings.extensions import code_digest
from cings.layout.input_spec import InputSpec
from cings.runtime.devices import default_device_type

AnswerFunction = Callable[[list[dict[str, Any]]], Sequence[str]]


class Engine(ABC):
    """An engine with an `input_spec` gets its prompts as tokens, and any other as text.

    By default it gets `batch_size` rows at a time. None leaves that to its device.
    """

    input_spec: InputSpec | None = None
    batch_size: int | None = USUAL_BATCH_SIZE

    @property
    def device(self) -> torch.device:
        """Where the models that score its answers may run."""
        return torch.device(default_device_type())

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """All about it that can change an answer. Saved answers are continued only under these."""

    @property
    def training(self) -> dict[str, Any]:
        """How its weights were trained, if we did that."""
        return {}

    @abstractmethod
    def answer(self, batch: EvaluationBatch) -> list[Prediction]: ...


class FunctionEngine(Engine):
    """The function gets a batch of native rows without their answers, and returns a text each."""

    def __init__(self, function: AnswerFunction, version: str | None) -> None:
        self._version = version
        self._function = function
        self._name = getattr(function, "__qualname__", type(function).__qualname__)

    @property
    def settings(self) -> dict[str, Any]:
        code = code_digest(self._function)
        return {"function": self._name, "function_code": code, "version": self._version}

    def answer(self, batch: EvaluationBatch) -> list[Prediction]:
        texts = self._function(list(map(_question, batch.prompts)))
        is_list = isinstance(texts, list | tuple) and all(isinstance(one, str) for one in texts)
        if not is_list or len(texts) != len(batch.prompts):
            raise CingsError(
                f"{self._name} must return a list with a string for each of its "
                f"{len(batch.prompts)} rows, not {texts!r:.200}."
            )
        return [
            Prediction.of(prompt.example, text, context_cut=False, unfinished=False)
            for prompt, text in zip(batch.prompts, texts, strict=True)
        ]


def _question(prompt: Prompt) -> dict[str, Any]:
    example = replace(prompt.example, answers=(), original_answers=(), answerable=True)
    example = replace(example, rejected="", disambiguations=())
    passages = [replace(passage, gold=None) for passage in example.turns[-1].passages]
    row = {"context": [], **native_row(example.with_last_turn(reply=tuple(passages)))}
    return row | ({"image": prompt.image.open()} if prompt.image else {})
