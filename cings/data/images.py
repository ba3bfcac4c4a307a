"""An image that is read only when it is needed, and always as upright RGB."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from cings.errors import CingsError, first_line

MAX_SIDE = 16_384
MAX_ELONGATION = 100  # Resizing scales the long side with the short one.
_QUARTER_TURNS = (5, 6, 7, 8)
_DEEP_WHITES = (2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
# Pillow reads some other formats by starting outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM")


@dataclass(frozen=True)
class LazyImage:
    """A row's image. `more` holds any that follow it there."""

    name: str
    read: Callable[[], bytes]
    more: tuple[LazyImage, ...] = ()

    @classmethod
    def together(cls, images: Sequence[LazyImage]) -> LazyImage | None:
        return replace(images[0], more=tuple(images[1:])) if images else None

    @property
    def each(self) -> tuple[LazyImage, ...]:
        return (replace(self, more=()), *self.more)

    @classmethod
    def of(cls, image: str | PathLike[str] | Image.Image) -> LazyImage:
        if not isinstance(image, Image.Image):
            return cls(str(image), Path(image).expanduser().read_bytes)
        lossless = io.BytesIO()
        _upright_rgb(image).save(lossless, "BMP")
        return cls("The image", lossless.getvalue)

    @property
    def digest(self) -> str:
        return hashlib.sha256(b"".join(one.read() for one in self.each)).hexdigest()[:32]

    @property
    def size(self) -> tuple[int, int]:
        """Its width and height once it is upright."""
        with self._opened() as image:
            is_turned = image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
            return (image.height, image.width) if is_turned else image.size

    def open(self) -> Image.Image:
        with self._opened() as image:
            return _upright_rgb(image)

    def verify(self) -> None:
        """Fail as `open` would, but faster: a JPEG is decoded at an eighth of its size."""
        with self._opened() as image:
            image.draft(None, (1, 1))
            _upright_rgb(image)

    @contextmanager
    def _opened(self) -> Iterator[Image.Image]:
        try:
            with Image.open(io.BytesIO(self.read()), formats=_FORMATS) as image:
                short, long = sorted(image.size)
                if long > min(MAX_SIDE, MAX_ELONGATION * short):
                    raise CingsError(
                        f"{self.name} is {image.width:,} by {image.height:,} pixels. A side may "
                        f"have {MAX_SIDE:,}, and be {MAX_ELONGATION} times the other."
                    )
                yield image
        except UnidentifiedImageError as error:
            raise CingsError(f"{self.name} is none of {', '.join(_FORMATS)}.") from error
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise CingsError(f"{self.name} cannot be read: {first_line(error)}") from error


def single_images(of_rows: Iterable[LazyImage]) -> list[LazyImage]:
    return [one for image in of_rows for one in image.each]


def _upright_rgb(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":  # which `convert` would clip to white
        image = _eight_bit_grey(image)
    if image.has_transparency_data:  # Left alone, what is hidden under it would show.
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def _eight_bit_grey(image: Image.Image) -> Image.Image:
    """A file does not say how many of its bits are used, so the brightest pixel has to."""
    pixels = np.nan_to_num(np.asarray(image, np.float64), posinf=0).clip(0)
    brightest = float(pixels.max())
    whites = (1, 255) if image.mode == "F" else (255,)
    white = next((one for one in (*whites, *_DEEP_WHITES) if brightest <= one), brightest)
    return Image.fromarray((pixels * 255 / white).astype(np.uint8))
