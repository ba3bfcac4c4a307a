"""Scores saved answers, without the model that gave them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from cings.data.image_store import ImageStore, folder_of
from cings.data.images import LazyImage
from cings.data.prediction_files import read_predictions, with_gold_answers
from cings.data.predictions import Prediction
from cings.data.records.files import UTF_8, require_encoding
from cings.data.source import DataSource
from cings.errors import CingsError, require_folder_name
from cings.evaluation.references import read_references
from cings.evaluation.results import Result, stored, with_counts
from cings.evaluation.saved_answers import read_saved_answers
from cings.runs.answer_folder import AnswerFolder
from cings.runs.folder import RunFolder
from cings.scoring.kilt import score_kilt
from cings.scoring.rules import VLM_RULES
from cings.scoring.scorer import Scorer
from cings.scoring.scores import Scores

TASKS = ("accuracy", "faithfulness", "kilt", "d_f1", *VLM_RULES)


@dataclass(frozen=True)
class SavedAnswers:
    """`references` is the dataset, for answers that lack their gold."""

    task: str
    path: Path
    references: DataSource | None = None
    images: Path | None = None
    name: str | None = None  # of their dataset in a run folder
    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str = UTF_8

    def __post_init__(self) -> None:
        require_folder_name(self.name)
        require_encoding(self.encoding)
        if self.task in VLM_RULES and (self.columns or self.encoding != UTF_8):
            raise CingsError(f"--columns and --encoding do not go with --task {self.task}.")

    def score(self, scorer: Scorer, run: RunFolder | None) -> Scores:
        if (scorer.options.metrics or scorer.options.rule != "squad") and self.task == "kilt":
            option = "--metrics" if scorer.options.metrics else "--rule"
            raise CingsError(f"{option} does not go with KILT's own scores. Use --task accuracy.")
        rows = self._read()
        if not run:
            return self._scored(scorer, rows).scores
        folder = AnswerFolder(run.scored / self._name_in(run, rows))
        with run.owned([folder.root]):
            held = {id: row.prediction for id, row in folder.answered().items()}
            if held and held != {row.id: row.prediction for row in rows}:
                raise CingsError(
                    f"{folder.root} holds other answers. Choose another --out or --name."
                )
            result = self._scored(scorer, rows)
            if not scorer.judge_options.dry_run:
                stored(run, folder.root.name, with_counts(result.predictions, result.scores))
        return result.scores

    def _scored(self, scorer: Scorer, rows: list[Prediction]) -> Result:
        if self.task == "kilt":
            return Result(rows, score_kilt(rows))
        needs_judge = self.task in VLM_RULES and VLM_RULES[self.task].needs_judge
        if needs_judge and not (scorer.judge_options.is_wanted or any(r.findings for r in rows)):
            raise CingsError(
                f"{self.task} needs a judge: name one with --judge.model, and perhaps "
                "--judge.base_url. --judge.dry_run true counts the calls first."
            )
        scorer = replace(scorer, by_accuracy=self.task == "accuracy")
        scorer.prepare(rows, self._image)
        return Result(*scorer(rows, self._image))

    def _read(self) -> list[Prediction]:
        if self.task in VLM_RULES:
            gold = self.references and replace(self.references, format=self.task)
            return read_saved_answers(self.task, self.path, gold)
        is_checked = self.task == "faithfulness"
        needs_gold = not (self.references or is_checked)
        rows = read_predictions(self.path, needs_gold, self.columns, self.encoding)
        if is_checked and not any(row.context for row in rows):
            raise CingsError(
                f"{self.path}: no row has a 'context' to check its answer against. "
                "If another column holds it, add --columns '{context: NAME}'."
            )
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
        """The run's own answers stay where they are. Others go under the task's name by default."""
        has_own_rules = any(row.task or row.disambiguations for row in rows)
        if self.task == "kilt" or (self.task == "accuracy" and has_own_rules):
            raise CingsError(
                f"A run folder scores these rows by other rules than --task {self.task}'s."
            )
        folder = self.path.resolve() if self.path.is_dir() else self.path.resolve().parent
        return self.name or (folder.name if folder.parent == run.scored.resolve() else self.task)
