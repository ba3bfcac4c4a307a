"""One base model with two adapters: one for rows with context, and one for rows without."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from cings.batches.prompts import Prompt
from cings.data.predictions import Prediction
from cings.decoding.generator import Generator
from cings.errors import CingsError
from cings.models.language_model import LanguageModel
from cings.models.source import ModelSource

_WITH_CONTEXT, _NO_CONTEXT = "default", "no_context"  # peft names a model's first adapter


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
