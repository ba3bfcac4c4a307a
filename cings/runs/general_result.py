"""`general/<task>.json`: one harness task's score, with the settings that it came from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cings.errors import require_known_version, require_same_settings
from cings.runtime.storage import read_json, write_json
from cings.scoring.scores import Scores

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class GeneralResult:
    path: Path
    settings: Mapping[str, Any]

    def saved(self) -> Scores | None:
        if not self.path.exists():
            return None
        saved = read_json(self.path)
        require_known_version(saved.get("format_version"), _FORMAT_VERSION, self.path)
        advice = "Keep both with another --out, or replace it with --overwrite."
        require_same_settings(
            saved["settings"], self.settings, f"{self.path} holds a score from", advice
        )
        return saved["scores"]

    def save(self, scores: Scores, figures: Mapping[str, Any]) -> None:
        # JSON has no infinity, which a perplexity can reach.
        finite = {
            name: value if math.isfinite(value) else None
            for name, value in figures.items()
            if isinstance(value, int | float)
        }
        content = {"settings": self.settings, "scores": scores, "harness": finite}
        write_json(self.path, {"format_version": _FORMAT_VERSION, **content})
