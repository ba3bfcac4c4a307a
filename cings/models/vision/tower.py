"""The frozen encoder that turns images into features.

Shapes: P images, N positions for each, W the width of a feature.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import torch
import transformers
from PIL import Image
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PreTrainedConfig
from transformers.utils import constants, is_torchvision_available

from cings.data.images import LazyImage
from cings.errors import CingsError
from cings.models.repository import Repository
from cings.runtime.devices import to_device
from cings.runtime.prefetching import Prefetcher
from cings.runtime.storage import read_json

EXTRA_ADVICE = "Images need the `vision` extra: pip install open_clip_torch torchvision"
# How many positions each architecture puts before those of the patches.
CLASS_TOKENS = {"clip_vision_model": 1, "dinov2": 1, "siglip_vision_model": 0, "vit": 1}
_IMAGES_ON_A_CPU, _IMAGES_ON_A_GPU = 32, 256  # in one pass

_USUAL_COLOURS = {
    "clip_vision_model": (constants.OPENAI_CLIP_MEAN, constants.OPENAI_CLIP_STD),
    "dinov2": (constants.IMAGENET_DEFAULT_MEAN, constants.IMAGENET_DEFAULT_STD),
    "siglip_vision_model": (constants.IMAGENET_STANDARD_MEAN, constants.IMAGENET_STANDARD_STD),
    "vit": (constants.IMAGENET_STANDARD_MEAN, constants.IMAGENET_STANDARD_STD),
}


@dataclass(frozen=True)
class TowerSpec:
    """All that decides an image's features, except for the weights.

    `layer` indexes transformers' `hidden_states`, so -2 is the output of the second-last block.
    """

    config: PreTrainedConfig
    size: int
    mean: Sequence[float]
    std: Sequence[float]
    pad: bool = False
    layer: int = -2
    stretch: bool = False

    @property
    def class_tokens(self) -> int:
        return CLASS_TOKENS[self.config.model_type]

    @property
    def positions(self) -> int:
        return (self.size // self.config.patch_size) ** 2

    @property
    def width(self) -> int:
        return self.config.hidden_size

    @cached_property
    def processor(self) -> Any:
        """The one that an export ships, so that others prepare images exactly as we do."""
        if not is_torchvision_available():
            raise CingsError(EXTRA_ADVICE)
        square = {"height": self.size, "width": self.size}
        return transformers.LlavaImageProcessor(
            size=square if self.stretch else {"shortest_edge": self.size},
            crop_size=square,
            image_mean=list(self.mean),
            image_std=list(self.std),
            do_pad=self.pad,
        )

    def pixels(self, image: LazyImage) -> Tensor:
        """[1, 3, size, size]"""
        return self.processor(image.open(), return_tensors="pt")["pixel_values"]

    def as_seen(self, image: LazyImage) -> Image.Image:
        """The square that the tower gets, whose grid of patches the image positions follow."""
        plain = {"do_normalize": False, "do_rescale": False, "return_tensors": "pt"}
        (pixels,) = self.processor(image.open(), **plain)["pixel_values"]
        return Image.fromarray(pixels.permute(1, 2, 0).byte().numpy())


class _BlockReached(Exception):
    """Ends a forward pass early."""


class VisionTower(nn.Module):
    def __init__(self, network: Any, spec: TowerSpec) -> None:
        super().__init__()
        self.network = network.requires_grad_(False).eval()
        self.spec = spec
        self._pixels = Prefetcher(spec.pixels)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    @property
    def feature_dtype(self) -> torch.dtype:
        """What the projector would round features to anyway."""
        device = self.network.device.type
        mixed = torch.is_autocast_enabled(device)
        return torch.get_autocast_dtype(device) if mixed else self.network.dtype

    @cached_property
    def fingerprint(self) -> str:
        """Equal for towers that give the same features, wherever they were loaded from."""
        spec = self.spec
        settings = ("model_type", "hidden_act", "layer_norm_eps", "num_attention_heads")
        facts = [getattr(spec.config, name) for name in settings]
        facts += [spec.size, list(spec.mean), list(spec.std), spec.pad, spec.layer]
        facts += ["stretch"] * spec.stretch
        digest = hashlib.sha256(repr(facts).encode())
        for name, weight in sorted(self.network.named_parameters()):
            digest.update(name.encode() + weight.float().cpu().numpy().tobytes())
        return digest.hexdigest()[:16]

    def prefetch(self, images: Sequence[LazyImage]) -> None:
        self._pixels.start(images)

    def forward(self, images: Sequence[LazyImage]) -> Tensor:
        """Features [P, N, W]."""
        return self.encode(self._pixels.take(images))

    @torch.no_grad()
    def encode(self, pixels: Sequence[Tensor]) -> Tensor:
        device, dtype = self.network.device, self.network.dtype
        size = _IMAGES_ON_A_CPU if device.type == "cpu" else _IMAGES_ON_A_GPU
        batches = (torch.cat(list(pixels[n : n + size])) for n in range(0, len(pixels), size))
        states = [self._hidden_states(to_device(batch, device).to(dtype)) for batch in batches]
        return torch.cat(states)[:, self.spec.class_tokens :].to(self.feature_dtype)

    def _hidden_states(self, pixels: Tensor) -> Tensor:
        """The blocks after the chosen one never run. They stay, or -2 would move in an export."""
        states = []

        def stop(block: nn.Module, inputs: object, output: Tensor) -> None:
            states.append(output)
            raise _BlockReached

        blocks = next(part for part in self.network.modules() if isinstance(part, nn.ModuleList))
        block = blocks[self.spec.layer % (len(blocks) + 1) - 1]
        with block.register_forward_hook(stop), suppress(_BlockReached):
            self.network(pixels)
        return states[0]


def random_network(config: PreTrainedConfig) -> Any:
    """A tower with random weights from a fixed seed, since checkpoints leave them out."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return transformers.AutoModel.from_config(config, dtype=torch.float32)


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
    """Whether the processor resizes both sides, as SigLIP's does, and does not crop."""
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
