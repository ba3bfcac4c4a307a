"""A model in this process, with the user's choice of decoder."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch

from cings.batches.prompts import EvaluationBatch, Prompt
from cings.data.predictions import Prediction
from cings.decoding.contrastive import AdaCad, Cad
from cings.decoding.corg import Corg
from cings.decoding.generator import Decoder, Generator, Greedy
from cings.decoding.self_rag import SelfRag
from cings.engines.engine import Engine
from cings.errors import CingsError
from cings.extensions import code_digest, configured, is_own
from cings.layout.input_spec import InputSpec
from cings.models.language_model import LanguageModel
from cings.models.memory import COMFORTABLE_SHARE
from cings.models.sharding import is_sharded
from cings.models.source import ModelSource
from cings.probe.probe import Probe
from cings.runtime.devices import free_memory, is_out_of_memory, release_memory, report_shortage

_WITH_CONTEXT, _NO_CONTEXT = "default", "no_context"  # peft names a model's first adapter

DECODERS: dict[str, type[Decoder]] = {
    "greedy": Greedy,
    "cad": Cad,
    "adacad": AdaCad,
    "corg": Corg,
    "self_rag": SelfRag,
}


@dataclass(frozen=True)
class Routing:
    with_context: ModelSource
    no_context: ModelSource

    def check(self) -> None:
        first, second = self.with_context, self.no_context
        for source in (first, second):
            source.require_model()
            if source.adapter_config is None:
                raise CingsError(
                    f"Routing takes two LoRA adapters, and {source.name} is a full model. "
                    "Train both with --config configs/lora.yaml."
                )
        if first.base.location != second.base.location:
            raise CingsError(
                f"Routing needs one base model, but {first.name} is of {first.base.name} "
                f"and {second.name} is of {second.base.name}."
            )
        if first.chosen_quantization != second.chosen_quantization:
            raise CingsError(f"Only one of {first.name} and {second.name} has a quantised base.")
        for part in ("chat_template", "system", "reflection"):
            if getattr(first.layout, part) != getattr(second.layout, part):
                raise CingsError(
                    f"{first.name} and {second.name} were trained in layouts that differ in "
                    f"their {part}, so they cannot share prompts."
                )

    def attach(self, model: LanguageModel) -> None:
        self.no_context.adapter.add_to(model.network, _NO_CONTEXT)

    def __call__(
        self,
        decoder: Callable[[Generator, Sequence[Prompt]], list[Prediction]],
        generator: Generator,
        prompts: Sequence[Prompt],
    ) -> list[Prediction]:
        """Each adapter answers its rows of the batch in turn, over the same base weights."""
        answers: dict[int, Prediction] = {}
        for adapter, has_context in ((_NO_CONTEXT, False), (_WITH_CONTEXT, True)):
            rows = [n for n, row in enumerate(prompts) if row.example.has_context == has_context]
            generator.model.network.set_adapter(adapter, inference_mode=True)
            used = {"adapter": "context" if has_context else "no_context"}
            for n, row in zip(rows, decoder(generator, [prompts[n] for n in rows]), strict=True):
                answers[n] = replace(row, decoding=row.decoding | used)
        return [answers[n] for n in range(len(prompts))]


class LocalEngine(Engine):
    """Call `check` and `prepare` before the weights load, and `attach` after.

    `weights` names any that have taken the place of the source's own, such as a checkpoint's,
    and `weights_training` is their summary.
    """

    input_spec: InputSpec
    batch_size = None
    device_bytes = math.inf  # to plan for, if that is less than the device has
    weights: str | None = None
    weights_training: dict[str, Any] | None = None

    def __init__(
        self,
        source: ModelSource,
        decoder: str,
        decoder_options: Mapping[str, float] | None,
        no_context_adapter: str | None,
    ) -> None:
        self.source = source
        self._decoder_name = decoder
        self._decoder: Decoder = configured(Decoder, DECODERS, decoder, decoder_options or {})  # type: ignore[type-abstract]
        self.routing = None
        if no_context_adapter:
            self.routing = Routing(source, replace(source, name=no_context_adapter))

    def check(self, input_spec: InputSpec, probe: Probe | None = None) -> None:
        """Refuses a model that the decoder or the probe cannot serve."""
        self._decoder.check(input_spec.chat_tokenizer)
        if self.routing:
            self.routing.check()
        if probe:
            probe.scope(self.source.config)
            if self._decoder_name != "greedy" or self.routing:
                raise CingsError("The attention probe follows one model's greedy answers.")

    def prepare(self, input_spec: InputSpec, precision: str, probe: Probe | None = None) -> None:
        self.input_spec, self._precision, self._probe = input_spec, precision, probe

    def attach(self, model: LanguageModel) -> None:
        if self.routing:
            self.routing.attach(model)
        self._model = model
        self._memory_limit = math.inf  # until memory has run out

    def detach(self) -> None:
        del self._model

    @property
    def device(self) -> torch.device:
        return self._model.device

    @property
    def settings(self) -> dict[str, Any]:
        is_users = is_own(self._decoder_name)
        return {
            "probe": self._probe and asdict(self._probe),
            "model": self.source.fingerprint,
            "base_model": self.source.base.fingerprint if self.source.adapter_config else None,
            **self.source.settings,
            "checkpoint": self.weights,
            "precision": self._precision,
            "decoder": self._decoder_name,
            "decoder_options": asdict(self._decoder) or None,
            "decoder_code": code_digest(type(self._decoder)) if is_users else None,
            "no_context_adapter": self.routing and self.routing.no_context.fingerprint,
        }

    @property
    def training(self) -> dict[str, Any]:
        return self.weights_training or self.source.training

    def answer(self, batch: EvaluationBatch) -> list[Prediction]:
        """If memory runs out, the batch starts again with half as much."""
        while True:
            with self._model.weights_cast_once():
                memory = min(self._memory_limit, COMFORTABLE_SHARE * self._free_memory())
                chat_tokenizer = self.input_spec.chat_tokenizer
                generator = Generator(self._model, chat_tokenizer, *batch.limits, memory)
                try:
                    return self._answer(generator, batch)
                except (RuntimeError, MemoryError) as error:
                    # Sharded ranks would be left waiting within a pass.
                    is_safe = is_out_of_memory(error) and not is_sharded(self._model)
                    if not (is_safe and (less := generator.half_the_memory(batch.prompts))):
                        raise
            report_shortage("with fewer rows at once")
            self._memory_limit = less
            release_memory()

    def _answer(self, generator: Generator, batch: EvaluationBatch) -> list[Prediction]:
        if self._probe:
            return self._probe(generator, batch.prompts, batch.pool)
        if self.routing:
            return self.routing(self._decode, generator, batch.prompts)
        return self._decode(generator, batch.prompts)

    def _decode(self, generator: Generator, prompts: Sequence[Prompt]) -> list[Prediction]:
        if isinstance(self._decoder, Greedy):
            return self._decoder(generator, prompts)
        # Any other may answer all its prompts together, each with a twin.
        answers: dict[int, Prediction] = {}
        for group in replace(generator, memory=generator.memory / 2).groups(
            prompts, refilled=False
        ):
            rows = self._decoder(generator, [prompts[n] for n in group])
            answers |= zip(group, rows, strict=True)
        return [answers[n] for n in range(len(prompts))]

    def _free_memory(self) -> float:
        held = torch.cuda.memory_allocated(self.device) if self.device.type == "cuda" else 0
        return min(free_memory(self.device), self.device_bytes - held)
