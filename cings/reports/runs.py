"""Run folders' saved answers, read back, with their datasets paired by name."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from cings.data.prediction_files import read_predictions
from cings.errors import CingsError
from cings.models.record import FILE_NAME, ExportRecord
from cings.runs.folder import AnswerFolder, RunFolder
from cings.runtime.storage import read_json
from cings.scoring.scores import Scores


@dataclass(frozen=True)
class EvaluatedRun:
    name: str
    root: Path
    exported: dict[str, Any]  # how its export was trained; empty if it has none
    datasets: dict[str, AnswerFolder]
    unfinished: list[str]
    entries: dict[str, Scores]  # of `metrics.json`
    is_one_dataset: bool

    @cached_property
    def training(self) -> dict[str, Any]:
        """That of the weights which answered, where all datasets agree on it."""
        first, *others = (folder.training() for folder in self.datasets.values())
        return first if first and all(one == first for one in others) else self.exported

    def entry(self, dataset: str) -> Scores:
        return self.entries.get(self.datasets[dataset].root.name, {})

    def staleness(self, dataset: str) -> str:
        """How the weights that answered differ from the run's own, if they do."""
        tested = self.datasets[dataset].training()
        if tested and self.exported and tested != self.exported:
            steps = tested.get("steps", 0), self.exported.get("steps", 0)
            return "weights of step {:,}, not its export of step {:,}".format(*steps)
        return "weights from before its last training" if self.entry(dataset).get("stale") else ""


def read_runs(roots: Sequence[Path]) -> list[EvaluatedRun]:
    return [_read(root, name) for root, name in zip(roots, _short_names(roots), strict=True)]


def _read(path: Path, name: str) -> EvaluatedRun:
    """The path is a run folder, or the folder of one of its datasets."""
    if not path.is_dir():
        raise CingsError(f"There is no run folder {path}.")
    is_one_dataset = AnswerFolder(path).predictions.is_file()
    run = RunFolder(path.resolve().parent.parent if is_one_dataset else path)
    paths = [path.resolve()] if is_one_dataset else sorted(run.scored.glob("*/"))
    folders = {one.name: AnswerFolder(one) for one in paths}
    finished = {name: folder for name, folder in folders.items() if folder.predictions.is_file()}
    if not finished:
        raise CingsError(
            f"{path} has no eval/<dataset>/predictions.jsonl. "
            f"`cings test --trainer.default_root_dir {path}` writes one."
        )
    record = run.export / FILE_NAME
    exported = ExportRecord.read(record).training if record.is_file() else {}
    entries = read_json(run.metrics) if run.metrics.is_file() else {}
    unfinished = sorted(folders.keys() - finished.keys())
    return EvaluatedRun(name, path, exported, finished, unfinished, entries, is_one_dataset)


def _short_names(roots: Sequence[Path]) -> list[str]:
    """The folders' names, with as many parent folders as it takes to tell them apart."""
    paths = [root.resolve() for root in roots]
    if repeated := [root for root, path in zip(roots, paths, strict=True) if paths.count(path) > 1]:
        raise CingsError(f"{repeated[0]} is named twice.")
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(paths):
        depth += 1
    return [Path(*path.parts[-depth:]).as_posix() for path in paths]


def with_paired_names(runs: Sequence[EvaluatedRun]) -> list[EvaluatedRun]:
    """A dataset that no other run has takes the name of an earlier run's with the same rows."""
    if all(run.is_one_dataset for run in runs):
        (name,) = runs[0].datasets
        return [_renamed(run, dict.fromkeys(run.datasets, name)) for run in runs]

    @cache
    def rows(folder: AnswerFolder) -> set[tuple[str, tuple[str, ...]]]:
        return {(row.id, row.answers) for row in read_predictions(folder.predictions)}

    paired: list[EvaluatedRun] = []
    for run in runs:
        earlier = {name: one for other in paired for name, one in other.datasets.items()}
        matches = [
            (own, name)
            for own in run.datasets.keys() - earlier.keys()
            for name in earlier.keys() - run.datasets.keys()
            if _share_a_stem(own, name) and rows(run.datasets[own]) == rows(earlier[name])
        ]
        uses = Counter(name for match in matches for name in match)
        paired.append(_renamed(run, {a: b for a, b in matches if uses[a] == uses[b] == 1}))
    return paired


def _share_a_stem(first: str, second: str) -> bool:
    return first.partition("-")[0] == second.partition("-")[0]


def _renamed(run: EvaluatedRun, names: dict[str, str]) -> EvaluatedRun:
    return replace(run, datasets={names.get(name, name): one for name, one in run.datasets.items()})
