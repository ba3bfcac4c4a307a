"""Scores saved answers, without the model that gave them."""

from dataclasses import dataclass, replace
from pathlib import Path

from cings.data.image_store import ImageStore, folder_of
from cings.data.images import LazyImage
from cings.data.predictions import Prediction, read_predictions, with_gold_answers
from cings.data.source import DataSource
from cings.errors import CingsError
from cings.evaluation.references import read_references
from cings.evaluation.results import stored, with_counts
from cings.evaluation.saved_answers import read_saved_answers
from cings.runs.answer_folder import AnswerFolder
from cings.runs.folder import RunFolder
from cings.runtime.devices import default_device_type
from cings.scoring.kilt import score_kilt
from cings.scoring.rules import VLM_RULES
from cings.scoring.scorer import Scorer
from cings.scoring.scores import Scores

TASKS = ("accuracy", "kilt", "d_f1", *VLM_RULES)


@dataclass(frozen=True)
class SavedAnswers:
    """`references` is the dataset, for answers that lack their gold."""

    task: str
    path: Path
    references: DataSource | None = None
    images: Path | None = None

    def score(self, scorer: Scorer, run: RunFolder | None) -> Scores:
        if scorer.options.metrics and self.task == "kilt":
            raise CingsError("--metrics does not go with KILT's own scores. Use --task accuracy.")
        rows = self._read()
        name = self._name_in(run, rows) if run else ""
        if self.task == "kilt":
            return score_kilt(rows)
        needs_judge = self.task in VLM_RULES and VLM_RULES[self.task].needs_judge
        if needs_judge and not (scorer.judge_options.is_wanted or any(r.findings for r in rows)):
            raise CingsError(
                f"{self.task} needs a judge: name one with --judge.model, and perhaps "
                "--judge.base_url. --judge.dry_run true counts the calls first."
            )
        scorer = replace(scorer, by_accuracy=self.task == "accuracy")
        scorer.prepare(rows, self._image)
        rows, scores = scorer(rows, self._image, default_device_type())
        if run and not scorer.judge_options.dry_run:
            stored(run, name, with_counts(rows, scores))
        return scores

    def _read(self) -> list[Prediction]:
        if self.task in VLM_RULES:
            gold = self.references and replace(self.references, format=self.task)
            return read_saved_answers(self.task, self.path, gold)
        rows = read_predictions(self.path, need_answers=not self.references)
        if self.references:
            rows = with_gold_answers(rows, read_references(self.references), self.path)
        if self.task == "d_f1" and (plain := [row.id for row in rows if not row.disambiguations]):
            raise CingsError(
                f"D-F1 needs each question's disambiguations, and the row {plain[0]!r} has none. "
                "Name the AmbigDocs or RAMDocs file as --references."
            )
        return rows

    def _image(self, name: str) -> LazyImage:
        beside = folder_of(self.references.path if self.references else str(self.path))
        return ImageStore(self.images or beside).image(name)

    def _name_in(self, run: RunFolder, rows: list[Prediction]) -> str:
        """The run's own answers stay where they are. Others go under the task's name."""
        has_own_rules = any(row.task or row.disambiguations for row in rows)
        if self.task == "kilt" or (self.task == "accuracy" and has_own_rules):
            raise CingsError(
                f"A run folder scores these rows by other rules than --task {self.task}'s."
            )
        folder = self.path.resolve() if self.path.is_dir() else self.path.resolve().parent
        name = folder.name if folder.parent == run.scored.resolve() else self.task
        held = {
            id: row.prediction for id, row in AnswerFolder(run.scored / name).answered().items()
        }
        if held and held != {row.id: row.prediction for row in rows}:
            raise CingsError(f"{run.scored / name} holds other answers. Choose another --out.")
        return name
