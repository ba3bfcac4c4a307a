"""`cings.json`: what an export remembers of its training."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cings.errors import CingsError, require_known_version
from cings.layout.placement import Layout
from cings.runtime.storage import is_occupied, read_json, replacing_alone, write_json

FILE_NAME = "cings.json"
_FORMAT_VERSION = 3  # Earlier versions lack some of the layout's fields, whose defaults suit it.


@dataclass(frozen=True)
class ExportRecord:
    layout: Layout | None  # for a model that is prompted
    training: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> ExportRecord:
        content = read_json(path)
        require_known_version(content.get("format_version"), _FORMAT_VERSION, path)
        try:
            return cls(content["layout"] and Layout(**content["layout"]), content["training"])
        except (KeyError, TypeError) as error:
            raise CingsError(f"{path} is damaged: {error!r}") from error

    @contextmanager
    def writing(self, folder: Path) -> Iterator[Path]:
        """Gives a draft to fill, which then takes the folder's place, with this record in it."""
        if is_occupied(folder) and not (folder / FILE_NAME).exists():
            raise CingsError(
                f"{folder} is not an export, and would be replaced. Choose a new folder."
            )
        with replacing_alone(folder) as draft:
            yield draft
            write_json(draft / FILE_NAME, {"format_version": _FORMAT_VERSION, **asdict(self)})
            # safetensors lets only the owner read its files, and a server may run as another user.
            for weights in draft.glob("*.safetensors"):
                shutil.copymode(draft / FILE_NAME, weights)


def is_export(name: str) -> bool:
    return (Path(name).expanduser() / FILE_NAME).is_file()


def is_export_of(folder: Path, training: dict[str, Any]) -> bool:
    """Whether the folder is an export of the weights that were trained so."""
    return is_export(str(folder)) and ExportRecord.read(folder / FILE_NAME).training == training
