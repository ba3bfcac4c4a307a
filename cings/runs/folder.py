"""Where things are in a run folder, and what protects them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from cings.data.prediction_files import read_predictions
from cings.data.predictions import Prediction
from cings.data.records.record import Record
from cings.errors import CingsError, require_known_version, require_same_settings
from cings.extensions import short_name
from cings.runtime.storage import (
    LOCK_SUFFIX,
    json_line,
    locked,
    read_json,
    remove,
    remove_drafts,
    replacing,
    require_free,
    write_json,
    write_json_lines,
    write_text,
)
from cings.scoring.scores import Scores, condition_of

_MANIFEST_VERSION = 1
_PLOTS = ("position.svg", "layers.png", "map-*.png")

_CHECKPOINT_NAME = re.compile(r"step-(\d+)\.ckpt")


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
    def checker_journal(self) -> Path:
        return self.root / "checked.jsonl"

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
        write_json(self._manifest, {"format_version": _MANIFEST_VERSION, **content})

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
        require_known_version(manifest.get("format_version"), _MANIFEST_VERSION, self._manifest)
        return manifest.get(part, {})

    def _journals(self) -> list[Path]:
        return sorted(self.root.glob("journal-*.jsonl"))


@dataclass(frozen=True)
class CheckpointSeries:
    folder: Path

    @property
    def link(self) -> Path:
        return self.folder / "last.ckpt"

    def at(self, step: int) -> Path:
        return self.folder / f"step-{step}.ckpt"

    def holds(self, checkpoint: Path) -> bool:
        return checkpoint.resolve().parent == self.folder.resolve()

    def saved(self) -> list[Path]:
        """Oldest first. This goes by their names, since a kill may leave the link behind."""
        names = (_CHECKPOINT_NAME.fullmatch(path.name) for path in self.folder.glob("step-*.ckpt"))
        return [self.at(step) for step in sorted(int(name[1]) for name in names if name)]

    def make_newest(self, checkpoint: Path, keep: int) -> None:
        """Link it, and prune the old. Any later ones are of an attempt that was abandoned."""
        # Nothing depends on the link, and some file systems have none.
        with suppress(OSError, CingsError), replacing(self.link) as draft:
            draft.symlink_to(checkpoint.name, target_is_directory=True)
        saved = self.saved()
        kept = saved[: saved.index(checkpoint) + 1][-keep:]
        for path in saved:
            if path not in kept:
                _discard(path)

    def clear(self) -> None:
        for path in self.saved():
            _discard(path)
        remove(self.link)


def _discard(checkpoint: Path) -> None:
    """Removes a checkpoint. It is renamed first, so that a kill leaves no half of it."""
    remove(checkpoint.rename(checkpoint.with_name(f".{checkpoint.name}.discarded.draft")))


@dataclass(frozen=True)
class RunFolder:
    root: Path

    @property
    def config(self) -> Path:
        return self.root / "config.yaml"

    @property
    def tensorboard(self) -> Path:
        return self.root / "tensorboard"

    @property
    def checkpoints(self) -> CheckpointSeries:
        return CheckpointSeries(self.root / "checkpoints")

    @property
    def export(self) -> Path:
        return self.root / "export"

    @property
    def metrics(self) -> Path:
        return self.root / "metrics.json"

    @property
    def report(self) -> Path:
        """The page of the run's audits and checked answers."""
        return self.root / "report.html"

    def audits(self) -> dict[str, Scores]:
        """The entries of `metrics.json` that are an audit's conditions."""
        entries = read_json(self.metrics) if self.metrics.exists() else {}
        return {name: entry for name, entry in entries.items() if condition_of(entry)}

    @property
    def scored(self) -> Path:
        return self.root / "eval"

    @property
    def shortfall(self) -> Path:
        """A file that exists while some benchmarks of a suite are left out, and says why."""
        return self.scored / "left_out.txt"

    @property
    def predicted(self) -> Path:
        return self.root / "predict"

    @property
    def general(self) -> Path:
        return self.root / "general"

    @property
    def held_out(self) -> Path:
        """The starting model's and the export's answers to the rows that `fit` has held out."""
        return self.root / "held_out"

    @contextmanager
    def owned(self, parts: Sequence[Path] = ()) -> Iterator[None]:
        """Training owns the whole run. Others own `parts`, so datasets can be tested at once."""
        with ExitStack() as stack:
            for part in parts or [self.root]:
                stack.enter_context(locked(part, self._lock(part)))
            if parts:
                self.require_free(wholly=False)
            else:
                self._require_free_parts()
            yield

    def require_free(self, wholly: bool) -> None:
        require_free(self.root, self._lock(self.root))
        if wholly:
            self._require_free_parts()

    def _require_free_parts(self) -> None:
        for lock in self.root.glob(f".?*{LOCK_SUFFIX}"):
            require_free(self.root, lock)

    def _lock(self, part: Path) -> Path:
        name = "-".join(part.relative_to(self.root).parts)
        return self.root / (f".{name}{LOCK_SUFFIX}" if name else LOCK_SUFFIX)

    def refuse_if_used(self) -> None:
        saved = self.checkpoints.saved()[-1:]
        results = (self.export, *saved, self.scored, self.predicted, self.general)
        if found := [str(path.relative_to(self.root)) for path in results if path.exists()]:
            resume = "continue it with `--ckpt_path last`, " if saved else ""
            raise CingsError(
                f"{self.root} already holds a run ({', '.join(found)}). Choose another "
                f"--trainer.default_root_dir, {resume}or replace it with --overwrite."
            )

    def refuse_if_source(self, model: str) -> None:
        if Path(model).expanduser().resolve() == self.export.resolve():
            raise CingsError(
                f"This run would replace {self.export}, the model that it starts from. "
                "Choose another --trainer.default_root_dir."
            )

    def clear(self) -> None:
        """Remove an earlier run's results, and nothing that cings did not write."""
        self.checkpoints.clear()
        if self.report.exists() and self.audits():
            remove(self.report)
        if (self.held_out / "start" / self.scored.name).exists():
            remove(self.held_out)
        for variant in self._variants():
            variant.clear()
            remove(variant.tensorboard)
            with suppress(OSError):
                variant.root.rmdir()
        for path in (self.export, self.metrics, self.scored, self.predicted, self.general):
            remove(path)

    def mark_stale(self) -> None:
        """The model has been trained on, so the scores so far are no longer its own."""
        for run in (self, *self._variants()):
            if run.metrics.exists():
                entries = read_json(run.metrics).items()
                write_json(run.metrics, {name: one | {"stale": True} for name, one in entries})

    def _variants(self) -> list["RunFolder"]:
        """The run folders within this one in which its model was tested with other decoders."""

        def is_variant(run: RunFolder) -> bool:
            folders = map(AnswerFolder, [*run.scored.glob("*/"), *run.predicted.glob("*/")])
            settings = (folder.settings() for folder in folders)
            names = (
                variant_name(one.get("decoder"), one.get("no_context_adapter")) for one in settings
            )
            return run.root.name in names and not run.export.exists()

        return list(filter(is_variant, map(RunFolder, self.root.glob("*/"))))

    def remove_drafts(self) -> None:
        remove_drafts(self.root, of=self.export.name)
        remove_drafts(self.checkpoints.folder, of="*.ckpt")

    def set_shortfall(self, text: str) -> None:
        if text:
            write_text(self.shortfall, f"{text}\n")
        else:
            remove(self.shortfall)

    def set_scores(self, dataset: str, scores: Scores | None) -> None:
        """Add, replace or (with None) remove one dataset's entry in `metrics.json`."""
        # Evaluations of several datasets may finish at the same time.
        with FileLock(self.scored / ".metrics.lock"):
            entries = read_json(self.metrics) if self.metrics.exists() else {}
            if entries.get(dataset) != scores:  # An average that covers it no longer holds.
                entries = {k: v for k, v in entries.items() if dataset not in v.get("of", ())}
            entries[dataset] = scores
            write_json(self.metrics, {name: entry for name, entry in entries.items() if entry})


def variant_name(decoder: object, no_context_adapter: object) -> str:
    """The subfolder for a way of decoding, which is empty for plain greedy decoding."""
    parts = ("routed" if no_context_adapter else "", short_name(str(decoder or "")))
    return "-".join(part for part in parts if part and part != "greedy")


def run_of(model: Path) -> Path:
    """An export's own run folder, or one named after an outside model."""
    return model.parent if model.name == "export" else Path("runs", model.resolve().name)
