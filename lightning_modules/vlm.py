"""A vision-language model, trained in LLaVA's two stages on the text module's path."""

from pathlib import Path
from typing import Any

import torch

from cings.errors import CingsError, require_at_least
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.models.lora import Lora
from cings.models.vision.export import export_vlm
from cings.models.vision.feature_cache import FeatureCache
from cings.models.vision.loading import load_vlm, lossless_dtype, vlm_outline
from cings.models.vision.model import VisionLanguageModel
from cings.models.vision.projector import ProjectorKind
from cings.models.vision.source import ImageFit, VlmSource
from cings.protocols import data_of
from cings.runtime.precision import autocast_dtype, frozen_dtype
from lightning_modules.text import TextModule


class VlmModule(TextModule):
    """A frozen vision tower and a projector in front of a causal language model.

    Args:
        pretrained: For stage one, a language model. After it, a VLM export, which brings its own
            tower and projector.
        freeze_language_model: Train the projector alone, as in stage one.
        vision_tower: An open_clip name, or a transformers id or folder. By default the export's,
            or else ViT-L-14-quickgelu.
        vision_weights: An open_clip tag or file, or `random`. By default the tower's own or, for
            an open_clip name, `openai`.
        projector: One layer, or two with a GELU. By default the export's, or else linear.
        image_size: The side of an image in pixels, for a tower that takes several.
        image_fit: How an image becomes square. By default as in the export, or else by a crop.
        random_projector: Allow a projector that has had no first stage.
        feature_cache: A folder in which to keep the tower's features for later epochs and runs.
    """

    source: VlmSource
    language_model: VisionLanguageModel

    def __init__(
        self,
        pretrained: str,
        *,
        freeze_language_model: bool = False,
        vision_tower: str | None = None,
        vision_weights: str | None = None,
        projector: ProjectorKind | None = None,
        image_size: int | None = None,
        image_fit: ImageFit | None = None,
        random_projector: bool = False,
        feature_cache: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(pretrained, **kwargs)
        require_at_least(1, "--model.image_size", image_size)
        if freeze_language_model and self._lora.rank:
            raise CingsError("A frozen language model takes no LoRA. Set --model.lora_rank 0.")
        self.source = VlmSource(
            pretrained,
            self.source.trust_remote_code,
            self.source.allow_pickle,
            vision_tower,
            vision_weights,
            projector,
            image_size,
            image_fit,
        )
        self._freeze_language_model = freeze_language_model
        self._random_projector = random_projector
        self._feature_cache = feature_cache

    def check_source(self, chat_tokenizer: ChatTokenizer) -> None:
        super().check_source(chat_tokenizer)
        is_stage_one = self._freeze_language_model and self.trainer.state.fn == "fit"
        has_projector = self.source.takes_images or self.trainer.ckpt_path
        if not (has_projector or is_stage_one or self._random_projector):
            raise CingsError(
                f"{self.source.name} is a language model, with no trained projector. Train one "
                "with `fit --config configs/vlm_pretrain.yaml`, and name that run's export here. "
                "To go without, set --model.random_projector true."
            )

    def outline(
        self, precision: str, fitting: bool, lora: Lora | None = None
    ) -> VisionLanguageModel:
        lora = lora or (self._lora if fitting and self._lora.rank else None)
        dtype = frozen_dtype(precision)
        dtype = self._training_dtype(dtype, lora) if fitting else dtype
        model = vlm_outline(self.source, dtype, self._packed, lora)
        if self._freeze_language_model:
            model.network.requires_grad_(False)
        return model

    def configure_model(self) -> None:
        super().configure_model()
        model = self.language_model
        if self._feature_cache and not model.feature_cache:
            precision = autocast_dtype(str(self.trainer.precision))
            folder = Path(self._feature_cache).expanduser()
            model.feature_cache = FeatureCache(folder, model.tower, precision)
            model.feature_cache.announce(data_of(self.trainer).image_count)

    @property
    def answer_settings(self) -> dict[str, Any]:
        return super().answer_settings | self._vision_options

    @property
    def _vision_options(self) -> dict[str, Any]:
        spec = self.source.spec
        fit = "pad" if spec.pad else "crop"
        return self.source.vision_summary | {"image_size": spec.size, "image_fit": fit}

    @property
    def _defining_options(self) -> dict[str, Any]:
        trained = {"freeze_language_model": self._freeze_language_model}
        return super()._defining_options | trained | self._vision_options

    @property
    def _training_summary(self) -> dict[str, Any]:
        trained = {"freeze_language_model": self._freeze_language_model}
        return super()._training_summary | trained | self.source.vision_summary

    def _load(
        self, chat_tokenizer: ChatTokenizer, dtype: torch.dtype, as_in_training: bool
    ) -> VisionLanguageModel:
        lora = self._lora if as_in_training and self._lora.rank else None
        dtype = self._training_dtype(dtype, lora) if as_in_training else dtype
        model = load_vlm(self.source, chat_tokenizer, dtype, self._packed, lora)
        if self._freeze_language_model:
            model.network.requires_grad_(False)
        return model

    def _training_dtype(self, frozen: torch.dtype, lora: Lora | None) -> torch.dtype:
        is_frozen = self._freeze_language_model or lora
        return lossless_dtype(self.source, frozen) if is_frozen else torch.float32

    def _write(
        self, model: Any, chat_tokenizer: ChatTokenizer, training: dict[str, Any], folder: Path
    ) -> None:
        export_vlm(model, chat_tokenizer, training, folder, self._export_dtype)
