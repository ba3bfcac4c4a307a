"""Where things are in a run folder, and what protects them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from cings.errors import CingsError
from cings.extensions import short_name
from cings.runs.answer_folder import AnswerFolder
from cings.runs.checkpoint_series import CheckpointSeries
from cings.runtime.locks import SUFFIX, owning, require_free
from cings.runtime.storage import read_json, remove, remove_drafts, write_json, write_text
from cings.scoring.scores import Scores, condition_of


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
        """The page of the run's audits."""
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
        """It exists while some benchmarks of a suite are left out, and says why."""
        return self.scored / "left_out.txt"

    @property
    def predicted(self) -> Path:
        return self.root / "predict"

    @property
    def general(self) -> Path:
        return self.root / "general"

    @contextmanager
    def owned(self, parts: Sequence[Path] = ()) -> Iterator[None]:
        """Training owns the whole run. Others own `parts`, so datasets can be tested at once."""
        with ExitStack() as stack:
            for part in parts or [self.root]:
                stack.enter_context(owning(part, self._lock(part)))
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
        for lock in self.root.glob(f".?*{SUFFIX}"):
            require_free(self.root, lock)

    def _lock(self, part: Path) -> Path:
        name = "-".join(part.relative_to(self.root).parts)
        return self.root / (f".{name}{SUFFIX}" if name else SUFFIX)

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
    """Nothing for plain greedy decoding."""
    parts = ("routed" if no_context_adapter else "", short_name(str(decoder or "")))
    return "-".join(part for part in parts if part and part != "greedy")


def run_of(model: Path) -> Path:
    """An export's own run folder, or one named after an outside model."""
    return model.parent if model.name == "export" else Path("runs", model.resolve().name)
