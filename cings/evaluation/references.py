"""Gold answers to score against: any evaluation dataset, or just rows of `id` and `answers`."""

import logging
from itertools import chain

from cings.data.examples import Example
from cings.data.readers.kilt import KiltReader, answers_of
from cings.data.readers.native import NativeReader
from cings.data.records.record import Record
from cings.data.source import EVALUATION_SPLITS, DataSource

logger = logging.getLogger("cings")


def read_references(source: DataSource) -> list[Example]:
    records = source.records(EVALUATION_SPLITS)
    first = next(records, None)
    if first and (KiltReader.recognises(first) or _has_only_answers(first)):
        rows = list(map(_gold, chain([first], records)))
        examples = [row for row in rows if row.answers]
        dropped = len(rows) - len(examples)
    else:
        examples, census = source.read(EVALUATION_SPLITS)
        dropped = census.dropped
    if dropped:
        logger.warning("%s: %d rows have no question or answer.", source.path, dropped)
    return examples


def _has_only_answers(record: Record) -> bool:
    return record.has("answers", "answer") and not NativeReader.has_question(record)


def _gold(record: Record) -> Example:
    answers = record.texts("answers", "answer") or answers_of(record)
    readings = record.disambiguations()
    return Example(record.id, (), answers=answers, origin=record.origin, disambiguations=readings)
