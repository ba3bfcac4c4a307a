"""A language model whose image positions hold projected features."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from cings.batches.packing import TrainingStep
from cings.data.images import LazyImage, single_images
from cings.models.language_model import Inputs, LanguageModel
from cings.models.vision.feature_cache import FeatureCache
from cings.models.vision.projector import Projector
from cings.models.vision.tower import VisionTower
from cings.runtime.devices import to_device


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
        self._of_this_step: dict[str, Tensor] = {}

    @property
    def unsharded_parts(self) -> VisionTower:
        return self.tower

    @contextmanager
    def for_a_step(self, step: TrainingStep) -> Iterator[None]:
        """The tower takes the step's images together, and the next step's are read meanwhile."""
        if images := _by_name(step.images):
            self._of_this_step = dict(zip(images, self._encode([*images.values()]), strict=True))
        (self.feature_cache or self.tower).prefetch([*_by_name(step.next_images).values()])
        try:
            with super().for_a_step(step):
                yield
        finally:
            self._of_this_step = {}

    def inputs(self, input_ids: Tensor, images: Sequence[LazyImage]) -> Inputs:
        embeddings = self.causal_lm.get_input_embeddings()(input_ids)
        projected = self.projector(self._features(single_images(images))).flatten(0, 1)
        # Sorting finds the placeholders. A mask would wait for the device to count them.
        is_text = (input_ids != self.image_id).flatten()
        places, width = is_text.byte().argsort(stable=True)[: len(projected)], input_ids.shape[1]
        at = places // width, places % width
        return {"inputs_embeds": embeddings.index_put(at, projected.to(embeddings.dtype))}

    def _features(self, images: Sequence[LazyImage]) -> Tensor:
        # Without images the projector still runs, or other ranks would await its gradient.
        if not images:
            shape = 0, 0, self.tower.spec.width
            return torch.empty(shape, dtype=self.tower.feature_dtype, device=self.device)
        if self._of_this_step:
            return torch.stack([self._of_this_step[image.name] for image in images])
        if torch.is_grad_enabled():
            return self._encode(images)
        # Questions about one image come together, though perhaps over several batches.
        digests = [image.digest for image in images]
        known = {key: self._recent[key] for key in digests if key in self._recent}
        if new := {key: one for key, one in zip(digests, images, strict=True) if key not in known}:
            known |= zip(new, self._encode(list(new.values())), strict=True)
        self._recent = known
        return torch.stack([known[key] for key in digests])

    def _encode(self, images: Sequence[LazyImage]) -> Tensor:
        return to_device((self.feature_cache or self.tower)(images), self.tower.network.device)


def _by_name(of_rows: Sequence[LazyImage]) -> dict[str, LazyImage]:
    return {image.name: image for image in single_images(of_rows)}
