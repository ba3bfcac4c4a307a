"""Files of answers, ours or another system's, and their gold answers."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice, starmap
from pathlib import Path
from typing import Any

from cings.data.disk_lists import Lazy, read_items, write_items
from cings.data.examples import Disambiguation, Example
from cings.data.fields import passages_in
from cings.data.logs import Log, is_log
from cings.data.marked_context import MarkedContext
from cings.data.predictions import (
    Prediction,
    Sentence,
    Support,
    UnsupportedSpan,
    own_fields,
    with_unique_ids,
)
from cings.data.readers.column_mappings import COLUMN_MAPPINGS
from cings.data.readers.native import require_clear_gold
from cings.data.records.cells import without_point_zero
from cings.data.records.files import UTF_8, file_rows, numbered, read_file
from cings.data.records.record import Record, column_key
from cings.data.row_counts import UnusedFields
from cings.data.source import chosen_columns, header_names
from cings.errors import CingsError, abridged
from cings.runtime.progress import with_progress

logger = logging.getLogger("cings")

_COLUMNS = ("id", "prediction", "answers", "answer", "original_answers", "question", "context")
_NAMING = (
    "Name the system's answer, and any gold one, as in --columns '{prediction: A, answer: B}'."
)


def read_predictions(
    path: Path,
    need_answers: bool = True,
    columns: Mapping[str, str] | None = None,
    encoding: str = UTF_8,
) -> list[Prediction]:
    return list(predictions_in(path, need_answers, columns, encoding))


def predictions_in(
    path: Path,
    need_answers: bool = True,
    columns: Mapping[str, str] | None = None,
    encoding: str = UTF_8,
) -> Iterator[Prediction]:
    unused_fields = UnusedFields(str(path))
    for record in with_unique_ids(_records(path, columns or {}, encoding)):
        if need_answers:
            require_clear_gold(record)
        if not isinstance(record.fields.get("output"), list):  # KILT's answers are there.
            record.require("prediction", advice=_NAMING)
        prediction = Prediction.from_record(record)
        if need_answers and not (prediction.has_gold or prediction.support):
            record.require("answers", "answer", advice=_NAMING)
            raise record.error("'answers' is empty, so the row cannot be scored")
        unused_fields.add(record)
        yield replace(prediction, metadata=own_fields(record))
    unused_fields.report()


def read_log(
    path: Path, columns: Mapping[str, str], encoding: str, marked: MarkedContext, batch: str | None
) -> Lazy[Prediction] | None:
    """The answers in a log, or None if the file is none. `batch` is the input file of one."""
    if not is_log(_records(path, columns, encoding)):
        return None
    inputs = read_file(Path(batch).expanduser(), (), encoding) if batch else ()
    requests = {record.text("custom_id"): record for record in inputs}
    rows = Log(str(path), marked, requests).answers(_records(path, columns, encoding))
    return predictions_on_disk(_with_distinct_ids(with_progress(rows, "Reading")))


def _with_distinct_ids(rows: Iterable[Prediction]) -> Iterator[Prediction]:
    """A log may repeat an id, as of a session."""
    uses = Counter[str]()
    for row in rows:
        uses[row.id] += 1
        yield row if uses[row.id] == 1 else replace(row, id=f"{row.id}~{uses[row.id]}")


def predictions_on_disk(rows: Iterable[Prediction]) -> Lazy[Prediction]:
    blobs = (json.dumps(row, default=_values).encode() for row in rows)
    return read_items(write_items(blobs), _as_prediction)


def changed(old: Sequence[Prediction], new: Iterable[Prediction]) -> Sequence[Prediction]:
    """The new rows, on disk if the old ones are."""
    return predictions_on_disk(new) if isinstance(old, Lazy) else list(new)


def _values(part: Any) -> list[Any]:
    return [getattr(part, name) for name in part.__match_args__]


def _as_prediction(blob: bytes) -> Prediction:
    row = dict(zip(Prediction.__match_args__, _tuples(json.loads(blob)), strict=True))
    row["disambiguations"] = tuple(Disambiguation(*_tuples(one)) for one in row["disambiguations"])
    if row["support"]:
        checker, support, supported, sentences, spans, *rest = row["support"]
        places = tuple(starmap(Sentence, sentences)), tuple(starmap(UnsupportedSpan, spans))
        row["support"] = Support(checker, support, supported, *places, *rest)
    return Prediction(**row)


def _tuples(values: list[Any]) -> list[Any]:
    return [tuple(one) if isinstance(one, list) else one for one in values]


def _records(path: Path, columns: Mapping[str, str], encoding: str) -> Iterator[Record]:
    rows = file_rows(path, {*header_names(columns), *_COLUMNS}, encoding)
    if not (opening := list(islice(rows, 2))):
        raise CingsError(f"{path} has no rows.")
    if len(opening) == 1 and not columns and _is_by_id(only := opening[0][1]):
        assert isinstance(only, dict)
        return numbered((f"{path}, {id}", {"id": id, "prediction": only[id]}) for id in only)
    records = numbered(chain(opening, rows))
    first = next(records)
    chosen = chosen_columns(columns, first)
    shape = next((one for one in COLUMN_MAPPINGS.values() if one.recognises(first)), None)
    if not (shape and shape.reply_column(first)) or first.has("prediction"):
        return (record.renamed(chosen) for record in chain([first], records))
    chosen = {"prediction": shape.reply_column(first), **chosen}
    return (shape.applied(record, chosen, False) for record in chain([first], records))


def _is_by_id(row: object) -> bool:
    """SQuAD's own scripts keep one object that maps each id to its answer."""
    if not isinstance(row, dict) or header_names({}).union(_COLUMNS) & set(map(column_key, row)):
        return False
    return bool(row) and all(isinstance(one, str) for one in row.values())


def with_gold_answers(
    rows: Sequence[Prediction], references: Sequence[Example], path: Path
) -> list[Prediction]:
    """Join by id. A gap on either side would change the score, so it is an error."""
    gold = {example.id: example for example in with_unique_ids(references)}
    whole = {without_point_zero(id): example for id, example in gold.items()}
    found = {row.id: gold.get(row.id) or whole.get(without_point_zero(row.id)) for row in rows}
    if unknown := [id for id, example in found.items() if not example]:
        raise CingsError(f"{path}: the references have no answer for the ids {abridged(unknown)}.")
    joined = {id: example for id, example in found.items() if example}
    asked = {example.id for example in joined.values()}
    if len(asked) < len(joined):
        raise CingsError(f"{path} has two answers for one id, written with and without .0.")
    unanswerable = {id for id, example in gold.items() if not example.answerable}
    if unanswerable and not unanswerable & asked:
        logger.warning("%s leaves out all %d unanswerable questions.", path, len(unanswerable))
        asked |= unanswerable
    if unanswered := sorted(gold.keys() - asked):
        raise CingsError(f"{path} has no prediction for the ids {abridged(unanswered)}.")
    taken = ("answers", "original_answers", "disambiguations", "answerable")
    return [replace(row, **{name: getattr(joined[row.id], name) for name in taken}) for row in rows]


def rows_of(
    answers: Sequence[str], passages: Sequence[Any], questions: Sequence[str] | None
) -> list[Prediction]:
    """Answers that a program hands over. Blanks stand for any reasoning, so that offsets hold."""
    questions = [""] * len(answers) if questions is None else questions
    if isinstance(answers, str) or not len(answers) == len(passages) == len(questions):
        raise CingsError("Give lists of equal length: answers, their passages and their questions.")
    rows = []
    for number, (answer, own, question) in enumerate(
        zip(answers, passages, questions, strict=True)
    ):
        several = own if isinstance(own, Iterable) and not _is_one(own) else [own]
        fields = {"answer": answer, "question": question, "passages": list(map(_plain, several))}
        record = Record(fields, f"answer {number + 1}")
        context = tuple(map(str, passages_in(record, "passages")))
        said, asked = map(record.optional_text, ("answer", "question"))
        said = answer if isinstance(answer, str) else said  # Offsets count its very characters.
        row = Prediction("", said, question=asked, context=context)
        before = said.rfind(row.prediction) if row.reasoning else 0
        rows.append(replace(row, prediction=" " * before + row.prediction))
    return rows


def _is_one(passage: object) -> bool:
    return isinstance(passage, str | Mapping) or _plain(passage) is not passage


def _plain(passage: object) -> object:
    """An object, such as a document of LangChain or LlamaIndex, as the mapping of its fields."""
    names = ("text", "page_content", "content", "title", "metadata")
    fields = {name: getattr(passage, name) for name in names if hasattr(passage, name)}
    return fields if fields and not isinstance(passage, str) else passage
