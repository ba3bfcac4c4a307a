"""`cings.json`: what an export remembers of its training."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cings.errors import CingsError, require_known_version
from cings.layout.placement import Layout
from cings.runtime.storage import read_json, write_json

FILE_NAME = "cings.json"
_FORMAT_VERSION = 3  # Earlier versions lack some of the layout's fields, whose defaults suit it.


@dataclass(frozen=True)
class ExportRecord:
    layout: Layout
    training: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> ExportRecord:
        content = read_json(path)
        require_known_version(content.get("format_version"), _FORMAT_VERSION, path)
        try:
            return cls(Layout(**content["layout"]), content["training"])
        except (KeyError, TypeError) as error:
            raise CingsError(f"{path} is damaged: {error!r}") from error

    def write(self, folder: Path) -> None:
        write_json(folder / FILE_NAME, {"format_version": _FORMAT_VERSION, **asdict(self)})


def is_export(name: str) -> bool:
    return (Path(name).expanduser() / FILE_NAME).is_file()
