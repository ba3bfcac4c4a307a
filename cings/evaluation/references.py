"""Gold answers to score against: any evaluation dataset, or just rows of `id` and `answers`."""

import logging
from dataclasses import replace
from itertools import chain

from cings.data.examples import Example
from cings.data.fields import answers_in, disambiguations_in
from cings.data.readers.kilt import KiltReader, answers_of
from cings.data.readers.native import NativeReader, require_clear_gold
from cings.data.records.record import Record
from cings.data.source import EVALUATION_SPLITS, DataSource

logger = logging.getLogger("cings")


def read_references(source: DataSource) -> list[Example]:
    """Only their gold is wanted, so their other fields are not reported."""
    records = source.records(EVALUATION_SPLITS)
    first = next(records, None)
    if first and not source.shape_of(first) and _has_no_rows_to_ask(first):
        rows = list(map(_gold, chain([first], records)))
        examples = [row for row in rows if row.answers or not row.answerable]
        dropped = len(rows) - len(examples)
    else:
        examples, census = replace(source, unanswerable="keep").read(EVALUATION_SPLITS)
        dropped = census.dropped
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
