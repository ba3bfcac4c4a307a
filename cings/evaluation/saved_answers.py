"""Saved answers to a VLM benchmark, ours or another program's, joined with their gold."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from cings.data.examples import Example
from cings.data.predictions import Prediction, with_unique_ids
from cings.data.readers.vlm_benchmarks import BENCHMARK_READERS
from cings.data.readers.vlm_benchmarks.reader import REPLIES, bare_question
from cings.data.records.record import Record
from cings.data.source import DataSource
from cings.errors import CingsError, abridged
from cings.scoring.rules import RULES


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
    """A gap on either side would change the score, so it is an error."""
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
