"""A vision tower from open_clip.

Its weights are renamed into transformers' CLIP as they load, so that the tower which is trained
with is the very one that is exported. The tests compare it with open_clip's own features.
"""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import transformers
from torch import Tensor

from cings.errors import CingsError, first_line
from cings.models.repository import PICKLE_ADVICE, Repository
from cings.models.vision.tower import EXTRA_ADVICE, TowerSpec, random_network
from cings.runtime.storage import read_json

CONFIG_FILE = "open_clip_config.json"

_SIZES = ("layers", "width", "head_width", "mlp_ratio", "patch_size", "image_size")
_WITHOUT_EFFECT = ("patch_dropout", "pool_type", "final_ln_after_pool", "output_tokens")
_RENAMED = {
    "class_embedding": "embeddings.class_embedding",
    "positional_embedding": "embeddings.position_embedding.weight",
    "conv1": "embeddings.patch_embedding",
    "ln_pre": "pre_layrnorm",  # sic
    "ln_post": "post_layernorm",
    "transformer.resblocks": "encoder.layers",
    "ln_1": "layer_norm1",
    "ln_2": "layer_norm2",
    ".attn.": ".self_attn.",
    "c_fc": "fc1",
    "c_proj": "fc2",
}


@dataclass(frozen=True)
class OpenClipTower:
    """One of open_clip's names, or a folder or Hub id with its config file.

    `weights` is one of open_clip's tags, a file, or `random`.
    """

    repository: Repository
    weights: str | None
    is_built_in: bool

    @cached_property
    def spec(self) -> TowerSpec:
        open_clip = _import_open_clip()
        model, released = self._built_in() if self.is_built_in else self._stored()
        quick_gelu = bool(model.get("quick_gelu"))
        if released.get("quick_gelu", quick_gelu) != quick_gelu:
            raise self._wrong_activation(quick_gelu)
        config = self._as_transformers_config(model["vision_cfg"], quick_gelu)
        mean = released.get("mean", open_clip.OPENAI_DATASET_MEAN)
        std = released.get("std", open_clip.OPENAI_DATASET_STD)
        return TowerSpec(config, config.image_size, mean, std)

    def fetch_weights(self) -> None:
        if self.weights != "random":
            self._weights_file()

    def load(self) -> Any:
        network = random_network(self.spec.config)
        if self.weights == "random":
            return network
        path = self._weights_file()
        if not (path.endswith(".safetensors") or self.repository.allow_pickle):
            raise CingsError(f"{path} is not a safetensors file. {PICKLE_ADVICE}")
        try:
            with self.repository.loading("weights"):
                state = _import_open_clip().factory.load_state_dict(path)
            getattr(network, "vision_model", network).load_state_dict(_renamed(state))
        except RuntimeError as error:
            raise CingsError(
                f"{path} does not hold the weights of {self.repository.name}."
            ) from error
        return network

    def _wrong_activation(self, quick_gelu: bool) -> CingsError:
        """A message if the weights need another activation than the architecture has."""
        name = self.repository.name
        trained = "GELU" if quick_gelu else "QuickGELU"
        right = name.removesuffix("-quickgelu") if quick_gelu else f"{name}-quickgelu"
        advice = f" Use --model.vision_tower {right}." if self.is_built_in else ""
        return CingsError(f"The weights were trained with {trained}, which {name} lacks.{advice}")

    def _built_in(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The architecture, and what is known of the weights."""
        open_clip, name = _import_open_clip(), self.repository.name
        model = open_clip.get_model_config(name)
        if model is None:
            raise CingsError(f"The vision tower {name} is no folder, and no name in open_clip.")
        tag = str(self.weights)
        if tag == "random" or Path(tag).is_file():
            return model, {}
        if not (released := open_clip.get_pretrained_cfg(name, tag)):
            tags = ", ".join([*open_clip.list_pretrained_tags_by_model(name), "random"])
            raise CingsError(
                f"{name} has no weights {tag!r}. Set --model.vision_weights to a file, or: {tags}."
            )
        return model, {"quick_gelu": False} | released

    def _stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        path = self.repository.find(CONFIG_FILE)
        stored = read_json(path) if path else {}
        if "vision_cfg" not in stored.get("model_cfg", {}):
            raise CingsError(f"{self.repository.name} has no {CONFIG_FILE} with a vision_cfg.")
        known = {"quick_gelu": True} if self.repository.name.endswith(".openai") else {}
        return stored["model_cfg"], stored.get("preprocess_cfg", {}) | known

    def _as_transformers_config(self, stated: dict[str, Any], quick_gelu: bool) -> Any:
        usual = asdict(_import_open_clip().CLIPVisionCfg())
        vision = usual | stated
        unusual = [name for name in stated if vision[name] != usual.get(name)]
        others = [name for name in unusual if name not in (*_SIZES, *_WITHOUT_EFFECT)]
        if others or not all(isinstance(vision[name], int | float) for name in _SIZES):
            raise CingsError(
                f"{self.repository.name} is not a standard CLIP ViT, which an export needs. "
                "For SigLIP, name its transformers model instead."
            )
        return transformers.CLIPVisionConfig(
            hidden_size=vision["width"],
            intermediate_size=int(vision["width"] * vision["mlp_ratio"]),
            num_hidden_layers=vision["layers"],
            num_attention_heads=vision["width"] // vision["head_width"],
            image_size=vision["image_size"],
            patch_size=vision["patch_size"],
            hidden_act="quick_gelu" if quick_gelu else "gelu",
        )

    def _weights_file(self) -> str:
        name = self.repository.name
        if self.weights and (Path(self.weights).is_file() or not self.is_built_in):
            return self.weights
        if not self.is_built_in:
            files = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
            if path := next(filter(None, map(self.repository.find, files)), None):
                return str(path)
            raise CingsError(f"{name} has no {files[0]}.")
        try:
            return str(_import_open_clip().download_pretrained(self._built_in()[1]))
        except (OSError, RuntimeError) as error:
            raise CingsError(
                f"Cannot download the weights of {name}: {first_line(error)} "
                "If you have them as a file, name it with --model.vision_weights."
            ) from error


def _import_open_clip() -> Any:
    try:
        import open_clip
    except ModuleNotFoundError as error:
        raise CingsError(EXTRA_ADVICE) from error
    return open_clip


def _renamed(state: dict[str, Tensor]) -> dict[str, Tensor]:
    renamed: dict[str, Tensor] = {}
    for key, weight in state.items():
        if not key.startswith("visual.") or key == "visual.proj":
            continue
        name = key.removeprefix("visual.")
        for theirs, ours in _RENAMED.items():
            name = name.replace(theirs, ours)
        if "in_proj_" in name:
            thirds = zip("qkv", weight.chunk(3), strict=True)
            renamed |= {name.replace("in_proj_", f"{part}_proj."): third for part, third in thirds}
        else:
            renamed[name] = weight
    return renamed
