"""Stores rows that were made from other rows, each marked with what made it."""

import logging
import re
from dataclasses import dataclass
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
    """`writer` is the model that writes the rows, if any does."""

    kind: str
    folder: Path
    writer: Judge | None
    keeps_originals: bool
    overwrite: bool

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
        maker = self.writer.options.model if self.writer else self.kind
        mark = {"model_made": bool(self.writer), "made_by": maker}
        rows, originals = self.folder / f"{self.kind}.jsonl", self.folder / "original.jsonl"
        files = {rows.name: [native_row(row) | mark for row in outcome.made]}
        if self.keeps_originals:
            files[originals.name] = list(map(native_row, outcome.sources))
        write_row_files(self.folder, files, self.overwrite, re.escape(originals.name))
        content = {"format_version": _FORMAT_VERSION, **report}
        write_json(self.folder / f"{self.kind}-report.json", content)
        logger.info("%s rows are in %s.", f"{len(outcome.made):,}", rows)
