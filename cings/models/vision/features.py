"""What every packed VLM does with its images' features: it keeps the latest, and places them."""

from collections.abc import Callable, Iterable, Sequence

from torch import Tensor

from cings.data.images import LazyImage


class RecentFeatures(dict[str, Tensor]):
    """By digest. Questions about one image come together, though perhaps over several batches."""

    def of(
        self, images: Sequence[LazyImage], encode: Callable[[list[LazyImage]], Iterable[Tensor]]
    ) -> list[Tensor]:
        digests = [image.digest for image in images]
        for key in self.keys() - digests:
            del self[key]
        if new := {key: one for key, one in zip(digests, images, strict=True) if key not in self}:
            self.update(zip(new, encode(list(new.values())), strict=True))
        return [self[key] for key in digests]


def with_features(embeddings: Tensor, is_placeholder: Tensor, features: Tensor) -> Tensor:
    """Embeddings [B, T, W], in which the features [N, W] overwrite the placeholders in order."""
    # Sorting finds the placeholders. A mask would wait for the device to count them.
    places = (~is_placeholder).flatten().byte().argsort(stable=True)[: len(features)]
    width = embeddings.shape[1]
    return embeddings.index_put((places // width, places % width), features.to(embeddings.dtype))
