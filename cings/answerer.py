"""Ask a model questions from Python."""

import logging
import sys
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal

import torch

from cings.batches import Prompt
from cings.decoding.greedy import GreedyDecoder
from cings.decoding.prompts import prompt_limit
from cings.errors import CingsError, require_at_least
from cings.examples import Example
from cings.layout.encoder import Encoder
from cings.models.loading import load_for_inference
from cings.models.source import ModelSource
from cings.precision import default_device_type, frozen_dtype, resolve_precision
from cings.records.record import Record

logger = logging.getLogger("cings")


class Answerer:
    """A model that answers questions in the layout that it was trained with.

    Args:
        model: One of our exports, any model folder, or a Hub id.
        device: A torch device. By default a GPU, if there is one.
        precision: `auto` is `bf16` where the hardware has it, and `32` elsewhere.
        trust_remote_code: Run Python code that comes with the model.
        allow_pickle: Load weights from pickle files if there are no safetensors.
    """

    def __init__(
        self,
        model: str | PathLike[str],
        *,
        device: str | None = None,
        precision: Literal["auto", "bf16", "32"] = "auto",
        trust_remote_code: bool = False,
        allow_pickle: bool = False,
    ) -> None:
        if precision not in ("auto", "bf16", "32"):
            raise CingsError(f"precision must be 'auto', 'bf16' or '32', not {precision!r}.")
        try:
            target = torch.empty(0, device=device or default_device_type()).device
        except (RuntimeError, AssertionError) as error:
            raise CingsError(f"There is no device {device!r} here.") from error
        self._source = ModelSource(str(model), trust_remote_code, allow_pickle)
        self._encoder = Encoder(self._source.tokenizer, self._source.layout)
        self._dtype = frozen_dtype(resolve_precision(precision, target.type))
        self._model = load_for_inference(self._source, self._encoder, self._dtype).to(target)

    def ask(
        self,
        question: str,
        context: str | Sequence[str | Mapping[str, Any]] | None = None,
        *,
        max_new_tokens: int = 300,
    ) -> str:
        """Answer greedily. `context` is a passage, or a list of passages or {"title", "text"}."""
        require_at_least(1, "max_new_tokens", max_new_tokens)
        record = Record({"question": question, "context": context}, origin="ask")
        if not record.text("question").strip():
            raise CingsError("The question is empty.")
        example = Example.from_question(question, record.passages("context"), id="1", origin="ask")
        limit = prompt_limit(self._source, sys.maxsize, max_new_tokens)
        (tokens,) = self._encoder.prompts([example], limit)
        if tokens is None:
            raise CingsError(f"The question is too long: the model has room for {limit} tokens.")
        if tokens.removed:
            logger.warning("The last %d tokens of context did not fit.", tokens.removed)

        decoder = GreedyDecoder(self._model, self._encoder, max_new_tokens)
        mixed = self._dtype == torch.bfloat16
        with torch.autocast(self._model.device.type, torch.bfloat16, enabled=mixed):
            (prediction,) = decoder([Prompt(example, tokens)])
        if prediction.unfinished:
            logger.warning("The answer was cut off at %d tokens.", max_new_tokens)
        return prediction.prediction
