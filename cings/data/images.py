"""Images that rows name, in a folder or a zip. Each is read only when needed, as upright RGB."""

from __future__ import annotations

import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from threading import Lock

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from cings.errors import CingsError, first_line

MAX_SIDE = 16_384
MAX_ELONGATION = 100  # Resizing scales the long side with the short one.
_QUARTER_TURNS = (5, 6, 7, 8)
_DEEP_WHITES = (2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
# Pillow reads some other formats by starting outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM")

MAX_FILE_BYTES = 2**28
EMBEDDED = "embedded:"  # starts the name of an image that was stored within its row

# COCO 2014 and 2017 have the same images under the same numbers, in other names and splits.
_COCO_NAME = re.compile(r"(?:.*/)?(?:COCO_(?:train|val|test)201\d_)?(\d{12}\.jpg)")
_COCO_PLACES = {
    "train2017": "",
    "val2017": "",
    "train2014": "COCO_train2014_",
    "val2014": "COCO_val2014_",
}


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


def folder_of(data: str) -> Path:
    path = Path(data).expanduser()
    return path if path.is_dir() else path.parent


class ImageStore:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._zip: zipfile.ZipFile | None = None
        self._zip_lock = Lock()
        self._roots = ["", "images/", "image/"]
        if not path.exists():
            raise CingsError(f"There is no image folder or zip {path}. Set --data.images.")
        if path.is_file():
            try:
                self._zip = zipfile.ZipFile(path)
            except zipfile.BadZipFile as error:
                raise CingsError(f"{path} is not a zip, or its download was cut off.") from error
            # Zipping a folder puts its name before every file's.
            names = (name for name in self._zip.NameToInfo if not name.startswith("__MACOSX/"))
            top = next(names, "").partition("/")[0] + "/"
            self._roots += (
                [top, f"{top}images/"] if all(name.startswith(top) for name in names) else []
            )

    def image(self, name: str) -> LazyImage:
        return LazyImage(name, partial(self._read, name))

    def verify(self, name: str) -> None:
        self.image(name).verify()

    def holds(self, name: str) -> bool:
        return self._find(name) is not None

    def locate(self, name: str) -> str:
        if found := self._find(name):
            return found
        raise CingsError(f"{name} is not in {self.path}.")

    def _find(self, name: str) -> str | None:
        places = (root + spelling for spelling in _spellings(name) for root in self._roots)
        return next(filter(self._is_file, places), None)

    def _is_file(self, place: str) -> bool:
        if self._zip:
            return place in self._zip.NameToInfo
        try:
            return (self.path / place).is_file()
        except OSError:  # such as a name that is too long for a file
            return False

    def _read(self, name: str) -> bytes:
        place = self.locate(name)
        size = (
            self._zip.getinfo(place).file_size if self._zip else (self.path / place).stat().st_size
        )
        if size > MAX_FILE_BYTES:
            raise CingsError(f"{name} has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}.")
        if not self._zip:
            return (self.path / place).read_bytes()
        try:
            with self._zip_lock:
                return self._zip.read(place)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise CingsError(f"{name} cannot be read from {self.path}: {error}") from error


def _spellings(name: str) -> Iterator[str]:
    name = name.removeprefix(EMBEDDED).replace("\\", "/").removeprefix("./")
    yield name
    if coco := _COCO_NAME.fullmatch(name):
        for folder, prefix in _COCO_PLACES.items():
            yield from (prefix + coco[1], f"{folder}/{prefix}{coco[1]}")
