"""A vision tower and a projector in front of a language model, as in LLaVA."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import torch
import transformers
from torch import Tensor, nn
from transformers import AutoModelForCausalLM
from transformers.activations import ACT2FN

from cings.batches.packing import TrainingStep
from cings.data.images import LazyImage, single_images
from cings.models.language_model import Inputs, LanguageModel
from cings.models.vision.feature_cache import FeatureCache
from cings.models.vision.features import RecentFeatures, with_features
from cings.models.vision.tower import VisionTower
from cings.runtime.devices import to_device

ProjectorKind = Literal["linear", "mlp"]


class Projector(nn.Module):
    """transformers' LLaVA always has two layers. In a linear one, the second does nothing."""

    def __init__(self, first: nn.Linear, activation: str, second: nn.Linear | None) -> None:
        super().__init__()
        self.activation_name = activation
        self.linear_1 = first
        self.activation = ACT2FN[activation]
        self.linear_2 = second or nn.Identity()

    @classmethod
    def random(cls, kind: ProjectorKind, feature_width: int, width: int) -> Projector:
        first = nn.Linear(feature_width, width)
        if kind == "linear":
            return cls(first, "linear", None)
        return cls(first, "gelu", nn.Linear(width, width))

    @classmethod
    def from_llava(cls, stored: Any, activation: str) -> Projector:
        identity = _identity(stored.linear_2.out_features).to(stored.linear_2.weight)
        pairs = zip(stored.linear_2.parameters(), identity.parameters(), strict=False)
        is_linear = activation == "linear" and all(torch.equal(*pair) for pair in pairs)
        return cls(stored.linear_1, activation, None if is_linear else stored.linear_2)

    def fill_llava(self, stored: Any) -> None:
        is_linear = isinstance(self.linear_2, nn.Identity)
        stored.linear_1 = self.linear_1
        stored.linear_2 = _identity(self.linear_1.out_features) if is_linear else self.linear_2

    def forward(self, features: Tensor) -> Tensor:
        return self.linear_2(self.activation(self.linear_1(features)))


def _identity(width: int) -> nn.Linear:
    layer = nn.Linear(width, width, device="meta")
    layer.load_state_dict({"weight": torch.eye(width), "bias": torch.zeros(width)}, assign=True)
    return layer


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
        self._recent = RecentFeatures()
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
        return {"inputs_embeds": with_features(embeddings, input_ids == self.image_id, projected)}

    def _features(self, images: Sequence[LazyImage]) -> Tensor:
        # Without images the projector still runs, or other ranks would await its gradient.
        if not images:
            shape = 0, 0, self.tower.spec.width
            return torch.empty(shape, dtype=self.tower.feature_dtype, device=self.device)
        if self._of_this_step:
            return torch.stack([self._of_this_step[image.name] for image in images])
        if torch.is_grad_enabled():
            return self._encode(images)
        return torch.stack(self._recent.of(images, self._encode))

    def _encode(self, images: Sequence[LazyImage]) -> Tensor:
        return to_device((self.feature_cache or self.tower)(images), self.tower.network.device)


def _by_name(of_rows: Sequence[LazyImage]) -> dict[str, LazyImage]:
    return {image.name: image for image in single_images(of_rows)}


def split_llava(llava: Any) -> tuple[Any, Any, Projector]:
    """The causal language model, the tower's network and the projector."""
    parts = llava.model
    with torch.device("meta"):
        causal_lm = AutoModelForCausalLM.from_config(parts.language_model.config)
    causal_lm.config = parts.language_model.config
    setattr(causal_lm, causal_lm.base_model_prefix, parts.language_model)
    causal_lm.set_output_embeddings(llava.lm_head)
    activation = llava.config.projector_hidden_act
    projector = Projector.from_llava(parts.multi_modal_projector, activation)
    return causal_lm, parts.vision_tower, projector


def as_llava(model: VisionLanguageModel) -> Any:
    causal_lm = model.network
    if model.is_adapter:  # Added in bf16, much of an adapter would be rounded away.
        causal_lm = copy.deepcopy(model.network).float().merge_and_unload()
    head = causal_lm.get_output_embeddings()
    shares_table = head.weight is causal_lm.get_input_embeddings().weight
    is_tied = shares_table and hasattr(causal_lm.base_model, "embed_tokens")  # LLaVA ties no other.
    if shares_table and not is_tied:
        head = copy.deepcopy(head)

    spec = model.tower.spec
    config = transformers.LlavaConfig(
        text_config=causal_lm.config.to_dict() | {"tie_word_embeddings": is_tied},
        vision_config=spec.config.to_dict(),
        image_token_index=model.image_id,
        image_seq_length=spec.positions,
        projector_hidden_act=model.projector.activation_name,
        multimodal_projector_bias=isinstance(model.projector.linear_1.bias, nn.Parameter),
        vision_feature_layer=spec.layer,
        vision_feature_select_strategy="default" if spec.class_tokens else "full",
    )
    with torch.device("meta"):
        llava: Any = transformers.LlavaForConditionalGeneration(config)
    llava.model.language_model, llava.lm_head = causal_lm.base_model, head
    llava.model.vision_tower = model.tower.network
    model.projector.fill_llava(llava.model.multi_modal_projector)
    llava.generation_config = model.causal_lm.generation_config
    return llava
