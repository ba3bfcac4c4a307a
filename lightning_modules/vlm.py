"""A vision-language model on the text module's path: pretrained, or made in LLaVA's two stages."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from cings.errors import CingsError, require_at_least
from cings.models.source import ModelSource
from cings.models.vision.feature_cache import FeatureCache
from cings.models.vision.llava import ProjectorKind, VisionLanguageModel
from cings.models.vision.opening import is_plain_llava, is_whole_vlm
from cings.models.vision.pretrained import PretrainedVlmSource
from cings.models.vision.source import ImageFit, VlmSource
from cings.runs.checkpoint import CheckpointRecord
from cings.runtime.devices import autocast_dtype
from lightning_modules.text import TextModule


class VlmModule(TextModule):
    """A pretrained VLM, or a frozen vision tower and a projector in front of a language model.

    Args:
        pretrained: For stage one, a language model. Otherwise any VLM, which brings its own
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
        processor_options: Settings of a pretrained VLM's image processor, such as its size.
    """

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
        processor_options: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(pretrained, **kwargs)
        require_at_least(1, "--model.image_size", image_size)
        if freeze_language_model and self._lora.rank:
            raise CingsError("A frozen language model takes no LoRA. Set --model.lora_rank 0.")
        _refuse_for("a vision-language model", false_refusals=self._false_refusals is not None)
        own = self.source
        trust = own.name, own.trust_remote_code, own.allow_pickle
        is_assembled = freeze_language_model or random_projector or vision_tower
        if is_assembled or not _runs_whole(own, bool(processor_options or own.quantization)):
            self.source = VlmSource(
                *trust, vision_tower, vision_weights, projector, image_size, image_fit
            )
            _refuse_for(
                "a tower that cings puts before a language model",
                quantization=own.quantization,
                processor_options=processor_options,
            )
        else:
            self.source = PretrainedVlmSource(
                *trust, processor_options, quantization=own.quantization
            )
            _refuse_for(
                f"{own.name}, which runs with its own processor",
                vision_weights=vision_weights,
                projector=projector,
                image_size=image_size,
                image_fit=image_fit,
                feature_cache=feature_cache,
            )
        self._chosen_tuning = replace(
            self._chosen_tuning, freezes_language_model=freeze_language_model
        )
        self._random_projector = random_projector
        self._feature_cache = feature_cache

    def configure_model(self) -> None:
        super().configure_model()
        model = self.language_model
        if self._feature_cache and self._trainer and isinstance(model, VisionLanguageModel):
            precision = autocast_dtype(self.trainer.precision)
            folder = Path(self._feature_cache).expanduser()
            model.feature_cache = FeatureCache(folder, model.tower, precision)
            model.feature_cache.announce(self.datamodule.images.count)

    def _check_options(self) -> None:
        super()._check_options()
        is_stage_one = self._tuning.freezes_language_model and self._is_fitting
        has_projector = self.source.takes_images or self.learnt
        if not (has_projector or is_stage_one or self._random_projector):
            raise CingsError(
                f"{self.source.name} is a language model, with no trained projector. Train one "
                "with `fit --config configs/vlm_pretrain.yaml`, and name that run's export here. "
                "To go without, set --model.random_projector true."
            )

    def new_record(self) -> CheckpointRecord:
        record = super().new_record()
        frozen = {"freeze_language_model": self._tuning.freezes_language_model}
        parts = self.source.vision_summary if isinstance(self.source, VlmSource) else {}
        return replace(
            record, model=record.model | frozen, training=record.training | frozen | parts
        )


def _runs_whole(source: ModelSource, is_needed: bool) -> bool:
    try:
        return is_whole_vlm(source) and (is_needed or not is_plain_llava(source))
    except CingsError:
        if is_needed:
            raise
        return False  # It may be an export that stage one has yet to write.


def _refuse_for(model: str, **options: object) -> None:
    if given := next((name for name, value in options.items() if value), None):
        raise CingsError(f"--model.{given} is not for {model}. Set it to null.")
