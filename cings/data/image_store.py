"""Finds the images that rows name, in a folder or straight in a zip."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from threading import Lock

from cings.data.images import LazyImage
from cings.errors import CingsError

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
