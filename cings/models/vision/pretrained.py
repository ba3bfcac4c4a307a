"""Any VLM that transformers has, with its own tower and processor."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from transformers import AutoModelForImageTextToText, AutoProcessor, PreTrainedTokenizerBase

from cings.batches.packing import TrainingStep
from cings.data.images import LazyImage, single_images
from cings.errors import CingsError
from cings.layout.chat_template import takes_typed_parts
from cings.layout.input_spec import InputSpec
from cings.layout.placement import Layout
from cings.models.language_model import Inputs, LanguageModel
from cings.models.source import ModelSource
from cings.models.vision.features import RecentFeatures, with_features
from cings.runtime.devices import to_device
from cings.runtime.prefetching import Prefetcher

PROCESSOR_FILES = (
    "processor_config.json",
    "preprocessor_config.json",
    "video_preprocessor_config.json",
)
# In these, an image's positions count and attend as those of text do.
_IMAGES_AS_TEXT = ("idefics3", "mistral3", "smolvlm")
_OUR_OWN = ("input_ids", "attention_mask", "text_replacement_offsets")
_TOKEN_TYPES = ("token_type_ids", "mm_token_type_ids")


class ImageProcessing:
    """The processor never sees a user's text, which is tokenised as for any other model."""

    def __init__(self, processor: Any, name: str) -> None:
        self.processor = processor
        self.placeholder = str(getattr(processor, "image_token", None) or "")
        self._texts: dict[tuple[int, int], str] = {}
        self.decoded = Prefetcher(LazyImage.open)
        sample = self._process([[Image.new("RGB", (224, 224))]]) if self.placeholder else {}
        if not any(sample.get("text_replacement_offsets", ())):
            raise CingsError(
                f"The processor of {name} gives an image no tokens within the text, which cings "
                "needs for its masks. Serve the model, and test it with --model.endpoint."
            )
        self.identity: str = processor.to_json_string()

    def text_for(self, width: int, height: int) -> str:
        if (width, height) not in self._texts:
            blank = Image.new("RGB", (width, height))
            ((placed,),) = self._process([[blank]])["text_replacement_offsets"]
            self._texts[width, height] = placed["replacement"]
        return self._texts[width, height]

    def inputs(self, input_ids: Tensor, images: Sequence[LazyImage]) -> dict[str, Tensor]:
        """All that the network needs beside the padded ids [B, T] and their mask."""
        if not images:
            return {}
        decoded = iter(self.decoded.take(single_images(images)))
        rows = [[next(decoded) for _ in image.each] for image in images]
        made = self._process(rows, return_tensors="pt", padding=True)
        inputs = {name: made[name] for name in made if name not in _OUR_OWN}
        for name in inputs.keys() & _TOKEN_TYPES:
            inputs[name] = torch.tensor(self.processor.create_mm_token_type_ids(input_ids.tolist()))
        return inputs

    def pixels_of_each(self, images: Sequence[LazyImage]) -> Iterator[dict[str, Tensor]]:
        """What the tower takes."""
        for image in self.decoded.take(images):
            made = self._process([[image]], return_tensors="pt")
            yield {name: made[name] for name in made if name not in (*_OUR_OWN, *_TOKEN_TYPES)}

    def _process(self, rows: list[list[Image.Image]], **options: Any) -> Any:
        texts = [self.placeholder * len(row) for row in rows]
        options |= {"return_text_replacement_offsets": "return_tensors" not in options}
        return self.processor(text=texts, images=rows, add_special_tokens=False, **options)


class PretrainedVlm(LanguageModel):
    """Unless it is packed, its own forward pass gives images their positions and masks."""

    # No estimate knows what its pixels and its tower take, which can be far more than the text.
    most_tokens = 2**14

    def __init__(
        self, network: Any, images: ImageProcessing, stop_ids: Collection[int], packed: bool
    ) -> None:
        super().__init__(network, stop_ids, packed)
        self.images = images
        self.image_id = self.causal_lm.config.image_token_id if self.packed else None
        self._recent = RecentFeatures()

    def for_a_step(self, step: TrainingStep) -> AbstractContextManager[None]:
        self.images.decoded.start(single_images((*step.images, *step.next_images)))
        return super().for_a_step(step)

    def inputs(self, input_ids: Tensor, images: Sequence[LazyImage]) -> Inputs:
        if self.image_id is None or not images:
            return {"input_ids": input_ids} | self._moved(self.images.inputs(input_ids, images))
        features = torch.cat(self._recent.of(single_images(images), self._encode))
        embeddings = self.causal_lm.get_input_embeddings()(input_ids)
        return {"inputs_embeds": with_features(embeddings, input_ids == self.image_id, features)}

    @torch.no_grad()
    def _encode(self, images: Sequence[LazyImage]) -> list[Tensor]:
        """One image at a time, since its tiles already make a batch."""
        encode = partial(self.causal_lm.base_model.get_image_features, return_dict=True)
        outputs = (encode(**self._moved(pixels)) for pixels in self.images.pixels_of_each(images))
        return [torch.cat([one.flatten(end_dim=-2) for one in o.pooler_output]) for o in outputs]

    def _moved(self, inputs: Inputs) -> Inputs:
        dtype = self.causal_lm.get_input_embeddings().weight.dtype
        return {
            name: to_device(one, self.device).to(dtype if one.is_floating_point() else one.dtype)
            for name, one in inputs.items()
        }


@dataclass(frozen=True)
class PretrainedVlmSource(ModelSource):
    """`processor_options` are settings of its image processor."""

    processor_options: dict[str, Any] | None = None

    takes_images = True
    image_tokens = 1

    @property
    def is_packed(self) -> bool:
        return self.config.model_type in _IMAGES_AS_TEXT and super().is_packed

    @cached_property
    def images(self) -> ImageProcessing:
        owner = self if any(map(self.find, PROCESSOR_FILES)) else self.base
        options = self.processor_options or {}
        with owner.loading("processor"):
            processor = AutoProcessor.from_pretrained(
                owner.location, trust_remote_code=self.trust_remote_code, **options
            )
        own = getattr(processor, "image_processor", None)
        known = getattr(getattr(own, "valid_kwargs", None), "__annotations__", {})
        if unknown := sorted(options.keys() - known.keys()):
            raise CingsError(
                f"--model.processor_options: {self.name} has no {', '.join(unknown)}. "
                f"It has {', '.join(sorted(known))}."
            )
        return ImageProcessing(processor, self.name)

    @cached_property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        tokenizer: PreTrainedTokenizerBase = self.images.processor.tokenizer
        return tokenizer

    @property
    def layout(self) -> Layout:
        layout = super().layout
        template = layout.chat_template if self.record else self.images.processor.chat_template
        if not (template and takes_typed_parts(self.tokenizer, template, self.images.placeholder)):
            raise CingsError(f"{self.name} has no chat template that says where an image goes.")
        is_exact = layout.generation_prompt or not self.record
        return replace(
            layout, chat_template=template, typed_template=True, generation_prompt=is_exact
        )

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"processor_options": self.processor_options}

    @cached_property
    def input_spec(self) -> InputSpec:
        return replace(super().input_spec, image_text=self.images)

    @property
    def _network_class(self) -> Any:
        return AutoModelForImageTextToText
