"""The frozen tower's features on disk, one file to an image.

A file is named after the image's content and is renamed into place whole. So any number of
datasets, backbones and processes can share a cache, and a kill costs at most one batch's work.
"""

import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from cings.data.images import LazyImage
from cings.errors import CingsError
from cings.models.vision.tower import VisionTower
from cings.runtime.prefetching import Prefetcher
from cings.runtime.storage import readable_size, write_bytes

logger = logging.getLogger("cings")

_FORMAT_VERSION = 1


class _Found(NamedTuple):
    """An image's stored features, or else its pixels."""

    digest: str
    tensor: Tensor
    is_stored: bool


class FeatureCache:
    def __init__(self, root: Path, tower: VisionTower, dtype: torch.dtype) -> None:
        self._tower = tower
        self._dtype = dtype
        precision = str(dtype).removeprefix("torch.")
        self._folder = root / f"v{_FORMAT_VERSION}-{tower.fingerprint}-{precision}"
        self._found = Prefetcher(self._find)

    def announce(self, images: int) -> None:
        """State the size, and refuse now if the disk cannot hold it."""
        self._folder.mkdir(parents=True, exist_ok=True)
        each = self._tower.spec.positions * self._tower.spec.width * self._dtype.itemsize
        held = sum(1 for _ in self._folder.glob("*/*.safetensors"))
        free = shutil.disk_usage(self._folder).free
        size = (
            f"The features of {images:,} images take {readable_size(images * each)} in "
            f"{self._folder}, which holds {held:,} images so far and has "
            f"{readable_size(free)} free."
        )
        if (images - held) * each > free:
            raise CingsError(f"{size} Choose another --model.feature_cache, or none.")
        logger.info("%s", size)

    def prefetch(self, images: Sequence[LazyImage]) -> None:
        self._found.start(images)

    def __call__(self, images: Sequence[LazyImage]) -> Tensor:
        found = self._found.take(images)
        known = {one.digest: one.tensor for one in found if one.is_stored}
        if new := {one.digest: one.tensor for one in found if one.digest not in known}:
            computed = self._tower.encode(list(new.values())).to("cpu", self._dtype)
            for digest, features in zip(new, computed, strict=True):
                write_bytes(self._path(digest), save({"features": features.contiguous()}))
                known[digest] = features
        return torch.stack([known[one.digest] for one in found])

    def _find(self, image: LazyImage) -> _Found:
        digest = image.digest
        with suppress(FileNotFoundError, SafetensorError):  # A damaged one is computed again.
            return _Found(digest, load(self._path(digest).read_bytes())["features"], True)
        return _Found(digest, self._tower.spec.pixels(image), False)

    def _path(self, digest: str) -> Path:
        return self._folder / digest[:2] / f"{digest}.safetensors"
