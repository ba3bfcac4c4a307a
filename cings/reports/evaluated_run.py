"""A run folder's saved answers, read back."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cings.errors import CingsError
from cings.models.record import FILE_NAME, ExportRecord
from cings.runs.answer_folder import AnswerFolder
from cings.runs.folder import RunFolder


@dataclass(frozen=True)
class EvaluatedRun:
    name: str
    root: Path
    training: dict[str, Any]  # empty for a model that was trained elsewhere
    datasets: dict[str, AnswerFolder]
    unfinished: list[str]


def read_runs(roots: Sequence[Path]) -> list[EvaluatedRun]:
    return [_read(root, name) for root, name in zip(roots, _short_names(roots), strict=True)]


def _read(root: Path, name: str) -> EvaluatedRun:
    if not root.is_dir():
        raise CingsError(f"There is no run folder {root}.")
    run = RunFolder(root)
    folders = {path.name: AnswerFolder(path) for path in sorted(run.scored.glob("*/"))}
    finished = {name: folder for name, folder in folders.items() if folder.predictions.is_file()}
    if not finished:
        raise CingsError(
            f"{root} has no eval/<dataset>/predictions.jsonl. "
            f"`cings test --trainer.default_root_dir {root}` writes one."
        )
    record = run.export / FILE_NAME
    training = ExportRecord.read(record).training if record.is_file() else {}
    return EvaluatedRun(name, root, training, finished, sorted(folders.keys() - finished.keys()))


def _short_names(roots: Sequence[Path]) -> list[str]:
    """The folders' names, with as many parent folders as it takes to tell them apart."""
    paths = [root.resolve() for root in roots]
    if repeated := [root for root, path in zip(roots, paths, strict=True) if paths.count(path) > 1]:
        raise CingsError(f"{repeated[0]} is named twice.")
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(paths):
        depth += 1
    return [Path(*path.parts[-depth:]).as_posix() for path in paths]
