"""One dataset's answers: a journal while they come in, then `predictions.jsonl`."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cings.data.prediction_files import read_predictions
from cings.data.predictions import Prediction
from cings.data.records.record import Record
from cings.errors import require_known_version, require_same_settings
from cings.runtime.storage import (
    json_line,
    read_json,
    remove,
    remove_drafts,
    write_json,
    write_json_lines,
)

_FORMAT_VERSION = 1
_PLOTS = ("position.svg", "layers.png", "map-*.png")


@dataclass(frozen=True)
class AnswerFolder:
    root: Path

    @property
    def predictions(self) -> Path:
        return self.root / "predictions.jsonl"

    @property
    def config(self) -> Path:
        return self.root / "config.yaml"

    @property
    def _manifest(self) -> Path:
        return self.root / "manifest.json"

    def settings(self) -> dict[str, Any]:
        """All that the stored answers depend on; empty if nothing is recorded."""
        return self._recorded("settings")

    def training(self) -> dict[str, Any]:
        """How the weights that answered were trained, if that is known."""
        return self._recorded("training")

    @property
    def has_answers(self) -> bool:
        return self.predictions.exists() or bool(self._journals())

    def refuse_if_different(self, settings: Mapping[str, object]) -> None:
        if self.has_answers:
            # Older manifests do not know an adapter's base model.
            stored = {"base_model": settings.get("base_model")} | self.settings()
            advice = "Keep both with another --data.name, or replace them with --overwrite."
            require_same_settings(stored, settings, f"{self.root} holds answers from", advice)

    def start(
        self, settings: Mapping[str, object], training: Mapping[str, Any], afresh: bool
    ) -> None:
        remove_drafts(self.root, of="*")
        if afresh:
            plots = (path for pattern in _PLOTS for path in self.root.glob(pattern))
            for path in (self.predictions, *self._journals(), self.config, *plots):
                remove(path)
        content = {"settings": settings, "training": training}
        write_json(self._manifest, {"format_version": _FORMAT_VERSION, **content})

    def append(self, batch: Sequence[Prediction], rank: int) -> None:
        """One line per batch, so that a batch is either whole or absent."""
        with (self.root / f"journal-{rank}.jsonl").open("a", encoding="utf-8") as journal:
            # The leading line break ends whatever a killed run left half written.
            journal.write("\n" + json_line({"batch": [row.as_json() for row in batch]}))

    def answered(self) -> dict[str, Prediction]:
        if self.predictions.exists():
            return {row.id: row for row in read_predictions(self.predictions, need_answers=False)}
        rows: list[Prediction] = []
        for journal in self._journals():
            for line in journal.read_bytes().splitlines():
                with suppress(ValueError):  # cut off by a kill; that batch is answered again
                    batch = Record(json.loads(line), str(journal)).records("batch")
                    rows += map(Prediction.from_record, batch)
        return {row.id: row for row in rows}

    def finish(self, rows: Sequence[Prediction]) -> None:
        write_json_lines(self.predictions, map(Prediction.as_json, rows))
        for journal in self._journals():
            remove(journal)

    def _recorded(self, part: str) -> dict[str, Any]:
        if not self._manifest.exists():
            return {}
        manifest = read_json(self._manifest)
        require_known_version(manifest.get("format_version"), _FORMAT_VERSION, self._manifest)
        return manifest.get(part, {})

    def _journals(self) -> list[Path]:
        return sorted(self.root.glob("journal-*.jsonl"))
