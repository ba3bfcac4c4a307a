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
from transformers import PreTrainedConfig
from transformers.utils import is_torchvision_available

from cings.data.images import LazyImage
from cings.errors import CingsError
from cings.runtime.devices import to_device
from cings.runtime.prefetching import Prefetcher

EXTRA_ADVICE = "Images need the `vision` extra: pip install open_clip_torch torchvision"
# How many positions each architecture puts before those of the patches.
CLASS_TOKENS = {"clip_vision_model": 1, "dinov2": 1, "siglip_vision_model": 0, "vit": 1}
_IMAGES_ON_A_CPU, _IMAGES_ON_A_GPU = 32, 256  # in one pass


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
    """Always the same one, since checkpoints leave frozen weights out."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return transformers.AutoModel.from_config(config, dtype=torch.float32)
