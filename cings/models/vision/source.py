"""Where a VLM comes from: a LLaVA folder, or a language model and a tower to put before it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import torch
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from cings.data.examples import IMAGE_TOKEN
from cings.errors import CingsError
from cings.layout.chat_template import takes_typed_parts
from cings.layout.input_spec import own_template, with_image_token
from cings.layout.placement import Layout
from cings.models.repository import Repository
from cings.models.source import ModelSource
from cings.models.vision.llava import ProjectorKind
from cings.models.vision.open_clip_tower import CONFIG_FILE, OpenClipTower
from cings.models.vision.tower import TowerSpec, TransformersTower, stored_spec, stretches
from cings.runtime.storage import read_json

ImageFit = Literal["crop", "pad"]
DEFAULT_TOWER = "ViT-L-14-quickgelu"


@dataclass(frozen=True)
class VlmSource(ModelSource):
    """None leaves a setting as a LLaVA folder has it, or else as the paper does."""

    vision_tower: str | None = None
    vision_weights: str | None = None
    projector: ProjectorKind | None = None
    image_size: int | None = None
    image_fit: ImageFit | None = None

    @cached_property
    def new_tower(self) -> OpenClipTower | TransformersTower:
        name = self.vision_tower or DEFAULT_TOWER
        bare = name.removeprefix("hf-hub:").removeprefix("local-dir:")
        repository = Repository(bare, self.trust_remote_code, self.allow_pickle)
        is_built_in = "/" not in name and not Path(bare).is_dir()
        if is_built_in or bare != name or repository.find(CONFIG_FILE):
            weights = self.vision_weights or ("openai" if is_built_in else None)
            return OpenClipTower(repository, weights, is_built_in)
        return TransformersTower(repository, self.vision_weights)

    @cached_property
    def spec(self) -> TowerSpec:
        spec = self._own_spec() if self.takes_images else self.new_tower.spec
        size = self.image_size or spec.size
        if size != spec.size and spec.config.model_type != "dinov2":
            raise CingsError(
                f"This tower takes {spec.size} pixels only, not --model.image_size {size}. "
                "For 336, use --model.vision_tower ViT-L-14-336-quickgelu."
            )
        if size % spec.config.patch_size:
            patch = spec.config.patch_size
            raise CingsError(f"--model.image_size must be a multiple of {patch}, not {size}.")
        return replace(spec, size=size, pad=self.image_fit == "pad" if self.image_fit else spec.pad)

    @property
    def vision_summary(self) -> dict[str, Any]:
        """What the tower and the projector are, as options that mean the same from anywhere."""
        if not self.takes_images:
            return {
                "vision_tower": _anchored(self.vision_tower or DEFAULT_TOWER),
                "vision_weights": _anchored(self.new_tower.weights),
                "projector": self.projector or "linear",
            }
        recorded = self.training
        return {
            "vision_tower": recorded.get("vision_tower"),
            "vision_weights": recorded.get("vision_weights"),
            "projector": "linear" if self.config.projector_hidden_act == "linear" else "mlp",
        }

    @property
    def settings(self) -> dict[str, Any]:
        fit = "pad" if self.spec.pad else "crop"
        return self.vision_summary | {"image_size": self.spec.size, "image_fit": fit}

    @cached_property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        return with_image_token(ModelSource(self.name, self.trust_remote_code).tokenizer)

    @property
    def layout(self) -> Layout:
        """The export's layout, or else the one of a LLaVA processor's template."""
        if self.takes_images and not self.record:
            files = filter(None, map(self.find, ("chat_template.json", "processor_config.json")))
            stored = (read_json(file).get("chat_template") for file in files)
            template = next(filter(None, stored), own_template(self.tokenizer))
            if template and takes_typed_parts(self.tokenizer, template):
                return Layout(template, typed_template=True, generation_prompt=True)
        return super().layout

    @property
    def image_id(self) -> int:
        return self.tokenizer.get_added_vocab()[IMAGE_TOKEN]

    def fetch_weights(self) -> None:
        super().fetch_weights()
        if not self.takes_images:
            self.new_tower.fetch_weights()

    @property
    def image_tokens(self) -> int:
        self._require_head_without_bias()
        return self.spec.positions

    @property
    def _network_config(self) -> PreTrainedConfig:
        return self.config.get_text_config() if self.takes_images else self.config

    def _own_spec(self) -> TowerSpec:
        for option, own in self.vision_summary.items():
            if _anchored(getattr(self, option)) not in (None, own):
                raise CingsError(
                    f"{self.name} comes with its own tower and projector, and its {option} is "
                    f"{own}, not {getattr(self, option)}. Set --model.{option} null."
                )
        config = self.config
        spec = stored_spec(config.vision_config, self)
        drops_first = config.vision_feature_select_strategy == "default"
        if not isinstance(config.vision_feature_layer, int) or drops_first != spec.class_tokens:
            raise CingsError(f"{self.name} must take the patches of one layer as its features.")
        return replace(spec, layer=config.vision_feature_layer, stretch=stretches(self))

    def _require_head_without_bias(self) -> None:
        if self.takes_images:
            return
        if self.meta_network(torch.float32).get_output_embeddings().bias is not None:
            raise CingsError(
                f"The output layer of {self.name} has a bias, for which transformers' LLaVA has no "
                "place, so the VLM could not be exported. Choose another language model."
            )


def _anchored(name: str | None) -> str | None:
    """A path made absolute; any other name as it is."""
    return str(Path(name).resolve()) if name and Path(name).exists() else name
