"""Ask a model questions from Python."""

import logging
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Literal

import torch
from PIL.Image import Image

from cings.data.examples import Example
from cings.data.images import LazyImage
from cings.data.records.record import Record
from cings.decoding.choice import Decoding
from cings.decoding.generator import Generator
from cings.decoding.prompts import prompt_limit
from cings.errors import CingsError, require_at_least
from cings.models.language_model import LanguageModel
from cings.models.loading import load_for_inference
from cings.models.vision.loading import load_vlm
from cings.models.vision.source import VlmSource, open_model
from cings.runtime.devices import open_device
from cings.runtime.precision import frozen_dtype, resolve_precision

logger = logging.getLogger("cings")

_PROMPTS_PER_BATCH = 16  # for decoders that ask about each passage apart


class Answerer:
    """A model that answers questions in the layout that it was trained with.

    Args:
        model: One of our exports, any model folder, or a Hub id.
        device: A torch device. By default a GPU, if there is one.
        precision: `auto` is `bf16` where the hardware has it, and `32` elsewhere.
        trust_remote_code: Run Python code that comes with the model.
        allow_pickle: Load weights from pickle files if there are no safetensors.
        decoder: `greedy`, `cad`, `adacad`, `corg`, `self_rag`, or your own as `FILE.py:CLASS`.
        decoder_options: The decoder's settings, as in `{"alpha": 0.5}`.
        no_context_adapter: A second LoRA adapter, which answers when no context is given.
    """

    def __init__(
        self,
        model: str | PathLike[str],
        *,
        device: str | None = None,
        precision: Literal["auto", "bf16", "32"] = "auto",
        trust_remote_code: bool = False,
        allow_pickle: bool = False,
        decoder: str = "greedy",
        decoder_options: Mapping[str, float] | None = None,
        no_context_adapter: str | PathLike[str] | None = None,
    ) -> None:
        if precision not in ("auto", "bf16", "32"):
            raise CingsError(f"precision must be 'auto', 'bf16' or '32', not {precision!r}.")
        target = open_device(device)
        self._source = source = open_model(str(model), trust_remote_code, allow_pickle)
        self._chat_tokenizer = source.chat_tokenizer()
        second = None if no_context_adapter is None else str(no_context_adapter)
        self._decoding = Decoding(source, decoder, decoder_options, second)
        self._decoding.check(self._chat_tokenizer)
        self._dtype = frozen_dtype(resolve_precision(precision, target.type))
        self._model: LanguageModel
        if isinstance(source, VlmSource):
            self._model = load_vlm(source, self._chat_tokenizer, self._dtype)
        else:
            self._model = load_for_inference(source, self._chat_tokenizer, self._dtype)
        self._decoding.prepare(self._model)
        self._model.to(target)

    def ask(
        self,
        question: str,
        context: str | Sequence[str | Mapping[str, Any]] | None = None,
        *,
        image: str | PathLike[str] | Image | None = None,
        max_new_tokens: int = 300,
    ) -> str:
        """Answer. `context` is a passage, or a list of passages or {"title", "text"}.

        A vision-language model also takes an `image`: a file, or an image from Pillow.
        """
        require_at_least(1, "max_new_tokens", max_new_tokens)
        record = Record({"question": question, "context": context}, origin="ask")
        if not record.text("question").strip():
            raise CingsError("The question is empty.")
        example = Example.from_question(question, record.passages("context"), id="1", origin="ask")
        shown = self._image(image)
        example = replace(example, image=shown.name if shown else "")
        limit = prompt_limit(self._source, sys.maxsize, max_new_tokens)
        generator = Generator(
            self._model, self._chat_tokenizer, max_new_tokens, limit, _PROMPTS_PER_BATCH
        )
        prompt = generator.prompt(example, shown)
        mixed = self._dtype == torch.bfloat16
        with torch.autocast(self._model.device.type, torch.bfloat16, enabled=mixed):
            (prediction,) = self._decoding(generator, [prompt])
        if prediction.context_cut:
            logger.warning("The last %d tokens of context did not fit.", prompt.tokens.removed)
        if prediction.unfinished:
            logger.warning("The answer was cut off at %d tokens.", max_new_tokens)
        return prediction.prediction

    def _image(self, image: str | PathLike[str] | Image | None) -> LazyImage | None:
        name = self._source.name
        if image is not None and not self._source.takes_images:
            raise CingsError(f"{name} is a language model, and takes no image.")
        if self._chat_tokenizer.layout.captions:
            if image is None:
                raise CingsError(f"{name} only writes captions, so it needs an image.")
            logger.warning("%s only writes captions, and does not see the question.", name)
        return None if image is None else LazyImage.of(image)
