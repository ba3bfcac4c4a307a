"""A VLM's own processor: the text that stands for an image, and the tensors that go with it."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from cings.data.images import LazyImage, single_images
from cings.errors import CingsError
from cings.runtime.prefetching import Prefetcher

PROCESSOR_FILES = (
    "processor_config.json",
    "preprocessor_config.json",
    "video_preprocessor_config.json",
)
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

    def _process(self, rows: list[list[Image.Image]], **options: Any) -> Any:
        texts = [self.placeholder * len(row) for row in rows]
        options |= {"return_text_replacement_offsets": "return_tensors" not in options}
        return self.processor(text=texts, images=rows, add_special_tokens=False, **options)
