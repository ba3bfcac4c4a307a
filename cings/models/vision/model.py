"""A language model whose image positions hold projected features."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor

from cings.data.images import LazyImage
from cings.models.language_model import Inputs, LanguageModel
from cings.models.vision.feature_cache import FeatureCache
from cings.models.vision.projector import Projector
from cings.models.vision.tower import VisionTower


class VisionLanguageModel(LanguageModel):
    """Features overwrite placeholder tokens, so packing, loss and decoding are those of text."""

    image_id: int

    def __init__(
        self,
        network: Any,
        tower: VisionTower,
        projector: Projector,
        image_id: int,
        stop_ids: Collection[int],
        packed: bool = True,
    ) -> None:
        super().__init__(network, stop_ids, packed)
        self.tower = tower
        self.projector = projector
        self.image_id = image_id
        self.feature_cache: FeatureCache | None = None
        self._recent: dict[str, Tensor] = {}

    @property
    def unsharded_parts(self) -> VisionTower:
        return self.tower

    def inputs(self, input_ids: Tensor, images: Sequence[LazyImage]) -> Inputs:
        embeddings = self.causal_lm.get_input_embeddings()(input_ids)
        features = self._features([one for image in images for one in image.each])
        projected = self.projector(features.to(self.device))
        is_image = (input_ids == self.image_id)[..., None]
        return {
            "inputs_embeds": embeddings.masked_scatter(is_image, projected.to(embeddings.dtype))
        }

    def _features(self, images: Sequence[LazyImage]) -> Tensor:
        # Without images the projector still runs, or other ranks would await its gradient.
        if not images:
            return torch.empty(0, self.tower.spec.width, dtype=self.tower.feature_dtype)
        encode = self.feature_cache or self.tower
        if torch.is_grad_enabled():
            return encode(images)
        # Questions about one image come together, though perhaps over several batches.
        digests = [image.digest for image in images]
        known = {key: self._recent[key] for key in digests if key in self._recent}
        if new := {key: one for key, one in zip(digests, images, strict=True) if key not in known}:
            known |= zip(new, encode(list(new.values())), strict=True)
        self._recent = known
        return torch.stack([known[key] for key in digests])
