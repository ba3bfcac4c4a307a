"""What every reader is."""

import base64
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from cings.data.examples import Dropped, Example
from cings.data.images import EMBEDDED
from cings.data.records.record import Record, is_filled
from cings.runtime.storage import write_bytes

MAX_IMAGES = 64


@dataclass(frozen=True)
class Reader(ABC):
    """A subclass's further fields are its own options, which `DataSource.options` fills by name."""

    path: str
    splits: Sequence[str]
    need_answers: bool
    takes_images: bool
    embedded: Path | None = None  # where to put images that are stored within rows, if needed

    columns: ClassVar[tuple[str, ...]]
    ids_may_repeat: ClassVar[bool] = False

    @property
    def remark(self) -> str:
        """What to say beside the count of rows."""
        return ""

    @classmethod
    @abstractmethod
    def recognises(cls, record: Record) -> bool:
        """Whether a source that starts with this row is in this format."""

    @abstractmethod
    def read(self, record: Record) -> Iterator[Example | Dropped]: ...

    def image_of(self, record: Record) -> str:
        """For a format that has one image at most."""
        if len(names := self.images_of(record)) > 1:
            raise record.error(f"the row names {len(names)} images, and can have one")
        return "".join(names)

    def images_of(self, record: Record, parts: Sequence[Record] = ()) -> list[str]:
        """The names of the row's images, which are in a column or in a message's parts."""
        in_parts = (part.take("image_url", "image", "url", "path", "source")[1] for part in parts)
        stored = [*record.items("image")[1], *record.items("images")[1], *in_parts]
        if not (stored := list(filter(is_filled, stored))) and not parts:
            return []
        if not self.takes_images:
            column = "images" if record.has("images") else "image"
            advice = f". To go without it, add --data.columns '{{{record.label(column)}: \"\"}}'"
            raise record.error(
                "the row has an image, which needs one of the vlm_ configs"
                + ("" if parts else advice)
            )
        names = list(dict.fromkeys(self._image_name(record, one) for one in stored))
        if not names:
            raise record.error("a message has an image, but no column 'image' or 'images' holds it")
        if parts and len(parts) != len(names):
            raise record.error(f"its messages show {len(parts)} images, but it names {len(names)}")
        if len(names) > MAX_IMAGES:
            raise record.error(f"the row names {len(names)} images, and can have {MAX_IMAGES}")
        return names

    def _image_name(self, record: Record, stored: object) -> str:
        if isinstance(stored, Mapping):
            found = (stored.get(key) for key in ("bytes", "path", "url"))
            stored = next(filter(None, found), stored)
        if isinstance(stored, str) and stored.startswith("data:image/"):
            try:
                stored = base64.b64decode(stored.partition(",")[2], validate=True)
            except ValueError as error:
                raise record.error("the image's data URL is not in base64") from error
        if not isinstance(stored, bytes):
            return record.as_text("image", stored).strip()
        digest = hashlib.sha256(stored).hexdigest()[:32]
        if self.embedded and not (self.embedded / digest).exists():
            write_bytes(self.embedded / digest, stored)
        return EMBEDDED + digest
