"""Tasks of general ability, into a run's `metrics.json`. Those that it has are not run again."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch

from cings.errors import CingsError, require_at_least, require_known_version, require_same_settings
from cings.models.source import ModelSource
from cings.runs.folder import RunFolder
from cings.runtime.devices import frozen_dtype, resolve_precision
from cings.runtime.storage import read_json, write_json
from cings.scoring.harness import Harness
from cings.scoring.scores import Scores, average_of, is_percentage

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


@dataclass(frozen=True)
class GeneralTasks:
    names: Sequence[str]
    include_path: Path | None
    limit: int | None
    shots: int | None
    batch_size: int

    def __post_init__(self) -> None:
        require_at_least(1, "--limit", self.limit)
        require_at_least(1, "--batch_size", self.batch_size)
        require_at_least(0, "--shots", self.shots)

    def measure(
        self,
        source: ModelSource,
        device: torch.device,
        precision: str,
        run: RunFolder,
        overwrite: bool,
    ) -> dict[str, Scores]:
        if source.takes_images:
            raise CingsError(
                f"{source.name} is a vision-language model, and these tasks are for text."
            )
        dtype = frozen_dtype(resolve_precision(precision, device.type))
        harness = Harness(self.include_path)
        tasks = harness.tasks([name.strip() for name in self.names])
        common = {
            "model": source.fingerprint,
            "dtype": str(dtype),
            "limit": self.limit,
            "shots": self.shots,
        }
        files = [
            GeneralResult(run.general / f"{task.name}.json", common | {"metric": task.metric})
            for task in tasks
        ]
        saved = [None if overwrite else file.saved() for file in files]

        model = cache(lambda: harness.model(source, device, dtype, self.batch_size))
        scores = {}
        for task, file, entry in zip(tasks, files, saved, strict=True):
            if not entry:
                entry, figures = harness.evaluate(model(), task, self.limit, self.shots)
                file.save(entry, figures)
            scores[f"general/{task.name}"] = entry
            run.set_scores(f"general/{task.name}", entry)
        percentages = {name: entry for name, entry in scores.items() if is_percentage(entry)}
        if len(percentages) > 1:
            scores["general/average"] = average_of(percentages)
            run.set_scores("general/average", scores["general/average"])
        return scores
