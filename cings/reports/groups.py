"""Answers in groups, by the value of one of the user's fields."""

import re
from collections import defaultdict
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from cings.data.disk_lists import Lazy
from cings.data.records.record import ABSENT, column_key, pulled
from cings.errors import CingsError, abridged
from cings.scoring.questions import QUESTIONS
from cings.scoring.rules import Rows
from cings.scoring.scores import Difference, Scores

_MOST_GROUPS = 400
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d.*")
_SECONDS_SINCE_1970 = range(10**9, 3 * 10**9)
_NO_VALUE = "(none)"


class Group(NamedTuple):
    name: str
    scores: Scores
    unsupported: Difference | None

    @classmethod
    def of(cls, name: str, rows: Rows) -> "Group":
        return cls(name, QUESTIONS.score(rows), QUESTIONS.interval(rows, "unsupported_rate"))


def grouped(rows: Rows, field: str) -> dict[str, Rows]:
    """A time counts as its day."""
    numbers, known = defaultdict(list), set[str]()
    for number, row in enumerate(rows):
        own = {column_key(name): value for name, value in row.metadata.items()}
        numbers[_group(pulled(own, field.removeprefix("metadata."))[0])].append(number)
        known.update(row.metadata)
    if list(numbers) == [_NO_VALUE]:
        fields = abridged(sorted(known) or ["no fields of their own"])
        raise CingsError(f"--group_by: no row has {field!r}. They have {fields}.")
    if len(numbers) > _MOST_GROUPS:
        raise CingsError(
            f"--group_by: {field!r} has {len(numbers):,} values, and the limit is {_MOST_GROUPS}."
        )
    return {name: Lazy(rows.__getitem__, np.array(numbers[name])) for name in sorted(numbers)}


def _group(value: object) -> str:
    if value is ABSENT or value is None:
        return _NO_VALUE
    if isinstance(value, int | float) and int(value) in _SECONDS_SINCE_1970:
        return str(datetime.fromtimestamp(value, UTC).date())
    time = _TIMESTAMP.fullmatch(str(value))
    return time[1] if time else str(value)
