"""A vision tower from a transformers folder or Hub id."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from transformers import AutoConfig, AutoModel, PreTrainedConfig
from transformers.utils import constants

from cings.errors import CingsError
from cings.models.repository import Repository
from cings.models.vision.tower import CLASS_TOKENS, TowerSpec, random_network
from cings.runtime.storage import read_json

_USUAL_COLOURS = {
    "clip_vision_model": (constants.OPENAI_CLIP_MEAN, constants.OPENAI_CLIP_STD),
    "dinov2": (constants.IMAGENET_DEFAULT_MEAN, constants.IMAGENET_DEFAULT_STD),
    "siglip_vision_model": (constants.IMAGENET_STANDARD_MEAN, constants.IMAGENET_STANDARD_STD),
    "vit": (constants.IMAGENET_STANDARD_MEAN, constants.IMAGENET_STANDARD_STD),
}


@dataclass(frozen=True)
class TransformersTower:
    repository: Repository
    weights: str | None = None

    @cached_property
    def spec(self) -> TowerSpec:
        if self.weights not in (None, "random"):
            raise CingsError(
                f"{self.repository.name} brings its own weights, so --model.vision_weights can "
                f"only be `random`, not {self.weights!r}."
            )
        if not self.repository.find("config.json"):
            raise CingsError(f"The vision tower {self.repository.name} has no config.json.")
        with self.repository.loading("configuration"):
            config = AutoConfig.from_pretrained(self.repository.location, trust_remote_code=False)
        return stored_spec(getattr(config, "vision_config", config), self.repository)

    def fetch_weights(self) -> None:
        if self.weights != "random":
            self.repository.fetch_weights()

    def load(self) -> Any:
        if self.weights == "random":
            return random_network(self.spec.config)
        network = self.repository.load_weights(
            AutoModel, _is_pooler, config=self.spec.config, dtype=torch.float32
        )
        # A classifier's file has no pooler. Left random, it would change the fingerprint each time.
        for name, weight in network.named_parameters():
            if _is_pooler(name):
                weight.detach().zero_()
        return network


def stored_spec(config: PreTrainedConfig, repository: Repository) -> TowerSpec:
    """Size and colours are those of the repository's image processor, where it has one."""
    if config.model_type not in CLASS_TOKENS:
        raise CingsError(
            f"The vision tower of {repository.name} is a {config.model_type}, "
            f"and cings takes {', '.join(CLASS_TOKENS)}."
        )
    stored = _stored_processor(repository)
    size = config.image_size
    if config.model_type == "dinov2" and (crop := stored.get("crop_size")):
        size = crop if isinstance(crop, int) else crop["height"]  # It interpolates its positions.
    mean, std = _USUAL_COLOURS[config.model_type]
    mean, std = stored.get("image_mean") or mean, stored.get("image_std") or std
    return TowerSpec(config, size, mean, std, pad=bool(stored.get("do_pad")))


def stretches(repository: Repository) -> bool:
    """SigLIP's processor, for one, resizes both sides where CLIP's crops."""
    size = _stored_processor(repository).get("size")
    return isinstance(size, dict) and bool(size.get("height"))


def _stored_processor(repository: Repository) -> dict[str, Any]:
    stored: dict[str, Any] = {}
    for name in ("preprocessor_config.json", "processor_config.json"):
        if path := repository.find(name):
            stored |= read_json(path).get("image_processor") or read_json(path)
    return stored


def _is_pooler(name: str) -> bool:
    return name.startswith("pooler.")
