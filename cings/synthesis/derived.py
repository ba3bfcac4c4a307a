"""Stores rows that were made from other rows, each marked with what made it."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cings.data.native_rows import native_row, write_row_files
from cings.errors import CingsError
from cings.judge.client import Judge
from cings.runtime.storage import write_json
from cings.synthesis.outcome import Outcome

logger = logging.getLogger("cings")

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class DerivedFiles:
    """`writer` is the model that writes the rows, if any. `models` names one for a kind of row."""

    kind: str
    folder: Path
    writer: Judge | None
    keeps_originals: bool
    overwrite: bool
    models: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.folder.is_file():
            raise CingsError(f"--out is a folder, and {self.folder} is a file.")

    def report(self, outcome: Outcome) -> dict[str, Any]:
        if not self.writer:
            return outcome.report()
        usage = {"model": self.writer.options.model, **self.writer.take_usage()}
        return outcome.report() | {"generator": usage, "tokens": dict(self.writer.tokens)}

    def write(self, outcome: Outcome, report: dict[str, Any]) -> None:
        if not outcome.made:
            raise CingsError("No row passed, so nothing was written.")
        rows, originals = self.folder / f"{self.kind}.jsonl", self.folder / "original.jsonl"
        marked = zip(outcome.made, map(self._mark, outcome.kinds), strict=True)
        files = {rows.name: [native_row(row) | mark | row.metadata for row, mark in marked]}
        if self.keeps_originals:
            files[originals.name] = list(map(native_row, outcome.sources))
        write_row_files(self.folder, files, self.overwrite, re.escape(originals.name))
        content = {"format_version": _FORMAT_VERSION, **report}
        write_json(self.folder / f"{self.kind}-report.json", content)
        logger.info("%s rows are in %s.", f"{len(outcome.made):,}", rows)

    def _mark(self, kind: str) -> dict[str, Any]:
        model = self.writer.options.model if self.writer else self.models.get(kind)
        return {"model_made": bool(model), "made_by": model or self.kind}
