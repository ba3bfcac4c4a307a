"""All that a report needs of a finished test: its scores and each row's counts, without any text.

Kept in a folder of their own, sheets outlive the runs, and can be gathered from several machines.
"""

import gzip
import hashlib
import json
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from cings.data.prediction_files import read_predictions
from cings.errors import CingsError, require_known_version
from cings.runs.folder import AnswerFolder, RunFolder
from cings.runtime.storage import read_json, write_bytes
from cings.scoring.rules import Clusters
from cings.scoring.scores import Scores
from cings.scoring.tasks import rules_of
from cings.studies.jobs import Job

_FORMAT_VERSION = 2  # The first has no clusters.


@dataclass(frozen=True)
class TestScores:
    """One dataset's. `counts` has a list for each key, in the order of the rows' units."""

    scores: Scores
    task: str = ""
    ids_digest: str = ""
    counts: Mapping[str, Sequence[float]] = field(default_factory=dict)
    clusters: Clusters = ()

    @classmethod
    def of(cls, run: RunFolder, dataset: str, scores: Scores) -> "TestScores":
        if "metric" in scores:  # The harness keeps no rows.
            return cls(scores)
        rows = read_predictions(AnswerFolder(run.scored / dataset).predictions)
        rules = rules_of(rows)
        units = rules.by_unit(rows, rows)
        counts = {key: [unit[key] for unit in units] for key in sorted(set().union(*units))}
        ids = hashlib.sha256(json.dumps([row.id for row in rows]).encode())
        return cls(scores, rows[0].task, ids.hexdigest()[:16], counts, rules.clusters(rows))

    @property
    def units(self) -> list[Counter[str]]:
        rows = zip(*self.counts.values(), strict=True)
        return [Counter(dict(zip(self.counts, row, strict=True))) for row in rows]


class SavedScores:
    """A job's sheets come from its run or, failing that, from `folder`."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._read: dict[Job, dict[str, TestScores]] = {}

    def has(self, job: Job) -> bool:
        return job.is_finished or self._kept(job) is not None

    def of(self, job: Job) -> dict[str, TestScores]:
        """By dataset."""
        if job not in self._read:
            self._read[job] = _of_run(job) if job.is_finished else self._kept(job) or {}
        return self._read[job]

    def keep(self, job: Job) -> None:
        if self._folder and job.is_finished:
            content = {
                "format_version": _FORMAT_VERSION,
                "judge": job.option("judge.model"),
                "datasets": {name: asdict(sheet) for name, sheet in self.of(job).items()},
            }
            packed = gzip.compress(json.dumps(content).encode(), mtime=0)
            write_bytes(self._folder / _file_name(job), packed)

    def _kept(self, job: Job) -> dict[str, TestScores] | None:
        if not self._folder or not (path := self._folder / _file_name(job)).exists():
            return None
        try:
            content = json.loads(gzip.decompress(path.read_bytes()))
            require_known_version(content["format_version"], _FORMAT_VERSION, path)
            sheets = {name: TestScores(**sheet) for name, sheet in content["datasets"].items()}
            return sheets if content["judge"] == job.option("judge.model") else None
        except (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError) as error:
            raise CingsError(f"{path} is damaged: {error!r}") from error


def _file_name(job: Job) -> str:
    return f"{job.folder.name}.json.gz"


def _of_run(job: Job) -> dict[str, TestScores]:
    run = RunFolder(job.folder)
    entries = read_json(run.metrics).items()
    return {
        name: TestScores.of(run, name, scores) for name, scores in entries if "of" not in scores
    }
