"""Scores saved answers, without the model that gave them."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from cings.data.examples import Example
from cings.data.fields import answers_in, disambiguations_in
from cings.data.images import ImageStore, LazyImage, folder_of
from cings.data.marked_context import MarkedContext
from cings.data.prediction_files import (
    predictions_in,
    predictions_on_disk,
    read_log,
    with_gold_answers,
)
from cings.data.predictions import Prediction, with_unique_ids
from cings.data.readers.benchmark import BENCHMARK_READERS, REPLIES, bare_question
from cings.data.readers.kilt import KiltReader, answers_of
from cings.data.readers.native import NativeReader, require_clear_gold
from cings.data.records.files import UTF_8, require_encoding
from cings.data.records.record import Record
from cings.data.source import EVALUATION_SPLITS, DataSource
from cings.errors import CingsError, abridged, require_folder_name
from cings.evaluation.results import Result, stored, with_counts
from cings.reports.groups import grouped
from cings.reports.page import Report
from cings.runs.folder import AnswerFolder, RunFolder
from cings.scoring.questions import QUESTIONS, score_kilt
from cings.scoring.rules import Rows
from cings.scoring.scorer import Scorer
from cings.scoring.scores import Scores
from cings.scoring.tasks import RULES, VLM_RULES

logger = logging.getLogger("cings")

TASKS = ("accuracy", "faithfulness", "kilt", "d_f1", *VLM_RULES)


def read_references(source: DataSource) -> list[Example]:
    """Only their gold is wanted, so their other fields are not reported."""
    records = source.records(EVALUATION_SPLITS)
    first = next(records, None)
    if first and not source.mapping_of(first) and _has_no_rows_to_ask(first):
        rows = list(map(_gold, chain([first], records)))
        examples = [row for row in rows if row.answers or not row.answerable]
        dropped = len(rows) - len(examples)
    else:
        examples, row_counts = replace(source, unanswerable="keep").read(EVALUATION_SPLITS)
        dropped = row_counts.dropped
    if dropped:
        logger.warning("%s: %d rows have no question or answer.", source.path, dropped)
    return examples


def _has_no_rows_to_ask(record: Record) -> bool:
    has_only_answers = record.has("answers", "answer") and not NativeReader.has_question(record)
    return has_only_answers or KiltReader.recognises(record)


def _gold(record: Record) -> Example:
    require_clear_gold(record)
    return Example(
        record.id,
        (),
        answers=answers_in(record, "answers", "answer") or answers_of(record),
        origin=record.origin,
        disambiguations=disambiguations_in(record),
        answerable=record.optional_flag("answerable") is not False,
    )


def read_saved_answers(
    task: str, predictions: Path, references: DataSource | None
) -> list[Prediction]:
    """Without `references`, the gold is in the answers' own rows, or else beside them."""
    records = list(BENCHMARK_READERS[task].saved_answers(_files(task, predictions)))
    if not records:
        raise CingsError(f"{predictions} has no rows.")
    if records[0].mapping("gold") and not references:
        rows = list(map(Prediction.from_record, with_unique_ids(records)))
        if other := next((row for row in rows if row.task != task or not row.answers), None):
            raise CingsError(f"{predictions}: the row {other.id!r} has no gold for {task}.")
        return rows
    examples = references.read([])[0] if references else _own_gold(task, predictions, records)
    rows = _joined(task, records, {one.id: one for one in with_unique_ids(examples)}, predictions)
    if not references and (gaps := RULES[task].incomplete(rows)):
        raise CingsError(f"{predictions} lacks some of the rows for {abridged(gaps)}.")
    return rows


def _files(task: str, path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    patterns = (
        "predictions.jsonl",
        f"eval/{task}/predictions.jsonl",
        *BENCHMARK_READERS[task].answer_files,
    )
    if files := next(filter(None, (sorted(path.glob(pattern)) for pattern in patterns)), None):
        return files
    raise CingsError(f"{path} holds no answers to {task}: nothing matches {', '.join(patterns)}.")


def _own_gold(task: str, predictions: Path, records: Sequence[Record]) -> list[Example]:
    folder = predictions if predictions.is_dir() else predictions.parent
    source = DataSource(str(folder), task, takes_images=True)
    first = records[0]
    try:
        if first.has("findings", "ground_truth") or (first.has("answer") and first.has(*REPLIES)):
            rows = chain.from_iterable(map(source.reader(()).read, records))
            return [row for row in rows if isinstance(row, Example)]
        if BENCHMARK_READERS[task].official(folder) is not None:
            return source.read([])[0]
    except CingsError as error:
        raise CingsError(f"{error} Name {task}'s own files with --references.") from error
    raise CingsError(f"{predictions} has no gold answers. Name {task}'s files with --references.")


def _joined(
    task: str, records: Sequence[Record], gold: Mapping[str, Example], path: Path
) -> list[Prediction]:
    """Joins answers with their gold by id. A gap on either side is an error."""
    ids = [BENCHMARK_READERS[task].answer_id(record, gold) for record in records]
    if by_position := not any(ids):  # as POPE's own tool has them
        if len(records) != len(gold):
            raise CingsError(
                f"{path} has {len(records):,} answers without ids, for {len(gold):,} questions."
            )
        ids = list(gold)
    if unknown := [
        id or record.origin for id, record in zip(ids, records, strict=True) if id not in gold
    ]:
        raise CingsError(f"{path}: the references have no answer for the ids {abridged(unknown)}.")

    rows: dict[str, Prediction] = {}
    origins: dict[str, str] = {}
    for id, record in zip(ids, records, strict=True):
        if by_position or task == "pope":  # Its revisions give the same ids to other questions.
            _require_same_question(record, gold[id], is_optional=not by_position)
        row = _prediction(task, record, gold[id])
        if rows.setdefault(id, row).prediction != row.prediction:
            raise record.error(f"the id {id!r} has another answer in {origins[id]}")
        origins[id] = record.origin
    _require_whole_parts(task, rows, gold.values(), path)
    return [rows[id] for id in gold if id in rows]


def _prediction(task: str, record: Record, example: Example) -> Prediction:
    reply = BENCHMARK_READERS[task].reply(record)
    row = Prediction.of(example, reply, record.flag("context_cut"), record.flag("unfinished"))
    if task == "llava_wild" and record.has("findings") and not record.has("gold"):
        row = replace(row, gold={"category": example.gold["category"]})  # a review, with no answer
    is_current = record.mapping("gold") in ({}, row.gold)
    return replace(row, findings=record.mapping("findings") if is_current else {})


def _require_same_question(record: Record, example: Example, is_optional: bool) -> None:
    asked = (record.optional_text if is_optional else record.text)("prompt", "question")
    wanted = bare_question(example.turns[0].instruction)
    if asked and wanted.lower() not in bare_question(asked).lower():
        raise record.error(
            f"it answers {bare_question(asked)!r}, but {example.origin} asks {wanted!r}. "
            "The references may be of another revision"
        )


def _require_whole_parts(
    task: str, rows: Mapping[str, Prediction], gold: Iterable[Example], path: Path
) -> None:
    part = RULES[task].part
    begun = set(map(part, rows.values()))
    left = (Prediction.of(one, "", False, False) for one in gold if one.id not in rows)
    if unanswered := [row.id for row in left if part(row) in begun]:
        raise CingsError(f"{path} has no prediction for the ids {abridged(unanswered)}.")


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
    marked: MarkedContext = field(default_factory=MarkedContext)
    group_by: str | None = None

    def __post_init__(self) -> None:
        if self.task != "faithfulness" and (self.group_by or self.marked != MarkedContext()):
            raise CingsError("--group_by and the marks of context go with --task faithfulness.")
        require_folder_name(self.name)
        require_encoding(self.encoding)
        if self.task in VLM_RULES and (self.columns or self.encoding != UTF_8):
            raise CingsError(f"--columns and --encoding do not go with --task {self.task}.")

    def score(self, scorer: Scorer, run: RunFolder | None) -> tuple[Scores, Report | None]:
        """Checked answers that a run folder keeps get a report too."""
        if (scorer.options.metrics or scorer.options.rule == "strict") and self.task == "kilt":
            option = "--metrics" if scorer.options.metrics else "--rule"
            raise CingsError(f"{option} does not go with KILT's own scores. Use --task accuracy.")
        rows = self._read()
        if self.group_by:
            grouped(rows, self.group_by)  # so that a wrong name shows before the long work
        if not run:
            return self._scored(scorer, rows).scores, None
        folder = AnswerFolder(run.scored / self._name_in(run, rows))
        with run.owned([folder.root]):
            held = {id: row.prediction for id, row in folder.answered().items()}
            if held and held != {row.id: row.prediction for row in rows}:
                raise CingsError(
                    f"{folder.root} holds other answers. Choose another --out or --name."
                )
            is_kept = not scorer.judge_options.dry_run
            is_reported = is_kept and self.task == "faithfulness"
            journal = folder.checker_journal if is_kept else None
            result = self._scored(replace(scorer, finds_faults=is_reported), rows, journal)
            if is_kept:
                stored(run, folder.root.name, with_counts(result.predictions, result.scores))
            if not is_reported:
                return result.scores, None
            report = Report.of(
                [run.root], {folder.root.name: self.group_by} if self.group_by else {}
            )
            report.write(run.report)
        return result.scores, report

    def _scored(self, scorer: Scorer, rows: Rows, journal: Path | None = None) -> Result:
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
        rows, scores = scorer(rows, self._image, journal=journal)
        if self.group_by and not scorer.judge_options.dry_run:
            groups = grouped(rows, self.group_by).items()
            scores["groups"] = {name: QUESTIONS.score(own) for name, own in groups}
        return Result(rows, scores)

    def _read(self) -> Rows:
        if self.task in VLM_RULES:
            gold = self.references and replace(self.references, format=self.task)
            return read_saved_answers(self.task, self.path, gold)
        is_checked = self.task == "faithfulness"
        batch = self.references.path if self.references else None
        if is_checked and (
            log := read_log(self.path, self.columns, self.encoding, self.marked, batch)
        ):
            return log
        needs_gold = not (self.references or is_checked)
        read = predictions_in(self.path, needs_gold, self.columns, self.encoding)
        rows: Rows = predictions_on_disk(read) if is_checked else list(read)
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
        is_published = self.task in ("d_f1", "kilt")
        return [replace(row, rule="squad") for row in rows] if is_published else rows

    def _image(self, name: str) -> LazyImage:
        beside = folder_of(self.references.path if self.references else str(self.path))
        return ImageStore(self.images or beside).image(name)

    def _name_in(self, run: RunFolder, rows: Rows) -> str:
        """The dataset's name in the run folder: its present one, or by default the task's."""
        has_own_rules = any(row.task or row.disambiguations for row in rows)
        if self.task == "kilt" or (self.task == "accuracy" and has_own_rules):
            raise CingsError(
                f"A run folder scores these rows by other rules than --task {self.task}'s."
            )
        folder = self.path.resolve() if self.path.is_dir() else self.path.resolve().parent
        return self.name or (folder.name if folder.parent == run.scored.resolve() else self.task)
