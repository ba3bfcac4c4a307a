"""Ask a model questions from Python."""

import logging
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Literal

import torch
from PIL.Image import Image

from cings.batches.prompts import EvaluationBatch, Limits
from cings.data.examples import Example
from cings.data.fields import passages_in
from cings.data.images import LazyImage
from cings.data.predictions import Prediction
from cings.data.records.record import Record
from cings.decoding.generator import Generator
from cings.engines.local import LocalEngine
from cings.errors import CingsError, require_at_least
from cings.models.layout_choice import LayoutChoice
from cings.models.loading import load_model
from cings.models.prepacking import PrepackedWeights
from cings.models.vision.opening import open_model
from cings.runtime.devices import frozen_dtype, open_device, resolve_precision

logger = logging.getLogger("cings")

_Image = str | PathLike[str] | Image


class Answerer(LocalEngine):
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
        prompt: In place of the model's layout, `rag`, `auto`, a template's file, or its texts.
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
        prompt: str | Mapping[str, str] | None = None,
    ) -> None:
        if precision not in ("auto", "bf16", "32"):
            raise CingsError(f"precision must be 'auto', 'bf16' or '32', not {precision!r}.")
        target = open_device(device)
        source = open_model(str(model), trust_remote_code, allow_pickle)
        second = None if no_context_adapter is None else str(no_context_adapter)
        super().__init__(source, decoder, decoder_options, second)
        input_spec = LayoutChoice(prompt=prompt).applied(source.input_spec, fitting=False)
        self.check(input_spec)
        self.prepare(input_spec, resolve_precision(precision, target.type))
        dtype = frozen_dtype(self._precision)
        loaded = load_model(source, self.input_spec.chat_tokenizer, dtype, device=target)
        self.attach(loaded)
        loaded.to(target)
        self._prepacked = PrepackedWeights(loaded)

    def answer(self, batch: EvaluationBatch) -> list[Prediction]:
        is_mixed = self._precision == "bf16-mixed"
        autocast = torch.autocast(self.device.type, torch.bfloat16, enabled=is_mixed)
        with autocast, self._prepacked.kept():
            return super().answer(batch)

    def ask(
        self,
        question: str,
        context: str | Sequence[str | Mapping[str, Any]] | None = None,
        *,
        image: _Image | Sequence[_Image] | None = None,
        max_new_tokens: int = 300,
    ) -> str:
        """Answer. `context` is a passage, or a list of passages or {"title", "text"}.

        A vision-language model also takes an `image`: a file, one of Pillow's, or a list.
        """
        require_at_least(1, "max_new_tokens", max_new_tokens)
        record = Record({"question": question, "context": context}, origin="ask")
        if not record.text("question").strip():
            raise CingsError("The question is empty.")
        passages = passages_in(record, "context")
        example = Example.from_question(question, passages, id="1", origin="ask")
        shown = self._image(image)
        if shown:
            more, sizes = (one.name for one in shown.more), (one.size for one in shown.each)
            example = replace(
                example, image=shown.name, more_images=tuple(more), image_sizes=tuple(sizes)
            )
        limit = self.input_spec.prompt_limit(sys.maxsize, max_new_tokens)
        limits = Limits(max_new_tokens, limit, None)
        generator = Generator(self._model, self.input_spec.chat_tokenizer, *limits)
        prompt = generator.prompt(example, shown)
        (prediction,) = self.answer(EvaluationBatch((prompt,), limits))
        if prediction.context_cut:
            logger.warning("The last %d tokens of context did not fit.", prompt.tokens.removed)
        if prediction.unfinished:
            logger.warning("The answer was cut off at %d tokens.", max_new_tokens)
        return prediction.prediction

    def _image(self, image: _Image | Sequence[_Image] | None) -> LazyImage | None:
        name = self.source.name
        images = [image] if isinstance(image, str | PathLike | Image) else image or []
        if images and not self.source.takes_images:
            raise CingsError(f"{name} is a language model, and takes no image.")
        if self.input_spec.layout.captions:
            if not images:
                raise CingsError(f"{name} only writes captions, so it needs an image.")
            logger.warning("%s only writes captions, and does not see the question.", name)
        return LazyImage.together(list(map(LazyImage.of, images)))
