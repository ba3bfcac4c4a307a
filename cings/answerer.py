"""Ask a model questions from Python."""

import logging
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Literal

import torch
from PIL.Image import Image

from cings.batches import Prompt
from cings.decoding.greedy import GreedyDecoder
from cings.decoding.prompts import prompt_limit
from cings.errors import CingsError, require_at_least
from cings.examples import Example
from cings.models.language_model import LanguageModel
from cings.models.loading import load_for_inference
from cings.pictures import Picture
from cings.precision import default_device_type, frozen_dtype, resolve_precision
from cings.records.record import Record
from cings.vision.loading import load_vlm
from cings.vision.source import VlmSource, open_model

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
        self._source = source = open_model(str(model), trust_remote_code, allow_pickle)
        self._encoder = source.encoder()
        self._dtype = frozen_dtype(resolve_precision(precision, target.type))
        self._model: LanguageModel
        if isinstance(source, VlmSource):
            self._model = load_vlm(source, self._encoder, self._dtype).to(target)
        else:
            self._model = load_for_inference(source, self._encoder, self._dtype).to(target)

    def ask(
        self,
        question: str,
        context: str | Sequence[str | Mapping[str, Any]] | None = None,
        *,
        image: str | PathLike[str] | Image | None = None,
        max_new_tokens: int = 300,
    ) -> str:
        """Answer greedily. `context` is a passage, or a list of passages or {"title", "text"}.

        A vision-language model also takes an `image`: a file, or a picture from Pillow.
        """
        require_at_least(1, "max_new_tokens", max_new_tokens)
        record = Record({"question": question, "context": context}, origin="ask")
        if not record.text("question").strip():
            raise CingsError("The question is empty.")
        example = Example.from_question(question, record.passages("context"), id="1", origin="ask")
        picture = self._picture(image)
        example = replace(example, image=picture.name if picture else "")
        limit = prompt_limit(self._source, sys.maxsize, max_new_tokens)
        (tokens,) = self._encoder.prompts([example], limit)
        if tokens is None:
            raise CingsError(f"The question is too long: the model has room for {limit} tokens.")
        if tokens.removed:
            logger.warning("The last %d tokens of context did not fit.", tokens.removed)

        decoder = GreedyDecoder(self._model, self._encoder, max_new_tokens)
        mixed = self._dtype == torch.bfloat16
        with torch.autocast(self._model.device.type, torch.bfloat16, enabled=mixed):
            (prediction,) = decoder([Prompt(example, tokens, picture)])
        if prediction.unfinished:
            logger.warning("The answer was cut off at %d tokens.", max_new_tokens)
        return prediction.prediction

    def _picture(self, image: str | PathLike[str] | Image | None) -> Picture | None:
        name = self._source.name
        if image is not None and not self._source.takes_pictures:
            raise CingsError(f"{name} is a language model, and takes no picture.")
        if self._encoder.layout.captions:
            if image is None:
                raise CingsError(f"{name} only writes captions, so it needs a picture.")
            logger.warning("%s only writes captions, and does not see the question.", name)
        return None if image is None else Picture.of(image)
