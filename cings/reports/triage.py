"""Checked answers in groups, and their page: the figures, and the worst answers."""

import heapq
import re
from collections import defaultdict
from datetime import UTC, datetime

from cings.data.predictions import Prediction
from cings.data.records.record import ABSENT, column_key, pulled
from cings.errors import CingsError, abridged
from cings.reports.rendering import templates
from cings.scoring.questions import QUESTIONS, count_claiming
from cings.scoring.rules import Rows
from cings.scoring.scores import CONFIDENCE, Difference, difference_of

_MOST_GROUPS, _ANSWERS_SHOWN = 400, 50
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d.*")
_SECONDS_SINCE_1970 = range(10**9, 3 * 10**9)
_NO_VALUE = "(none)"


def grouped(rows: Rows, field: str) -> dict[str, list[Prediction]]:
    """By the value of one of the user's fields. A time counts as its day."""
    groups = defaultdict(list)
    for row in rows:
        own = {column_key(name): value for name, value in row.metadata.items()}
        groups[_group(pulled(own, field.removeprefix("metadata."))[0])].append(row)
    if list(groups) == [_NO_VALUE]:
        known = sorted({name for row in rows for name in row.metadata}) or [
            "no fields of their own"
        ]
        raise CingsError(f"--group_by: no row has {field!r}. They have {abridged(known)}.")
    if len(groups) > _MOST_GROUPS:
        raise CingsError(
            f"--group_by: {field!r} has {len(groups):,} values, and the limit is {_MOST_GROUPS}."
        )
    return dict(sorted(groups.items()))


def _group(value: object) -> str:
    if value is ABSENT or value is None:
        return _NO_VALUE
    if isinstance(value, int | float) and int(value) in _SECONDS_SINCE_1970:
        return str(datetime.fromtimestamp(value, UTC).date())
    time = _TIMESTAMP.fullmatch(str(value))
    return time[1] if time else str(value)


def triage_page(name: str, rows: Rows, field: str | None) -> str:
    groups = {"all": rows} if not field else {"all groups": rows, **grouped(rows, field)}
    flagged = [row for row in rows if row.support and row.support.supported is False]
    return (
        templates()
        .get_template("triage.html.jinja")
        .render(
            name=name,
            field=field,
            groups=[(group, QUESTIONS.score(own), _rate(own)) for group, own in groups.items()],
            claiming=count_claiming(rows),
            flagged=len(flagged),
            worst=heapq.nlargest(_ANSWERS_SHOWN, flagged, key=_severity),
            confidence=CONFIDENCE,
        )
    )


def _rate(rows: Rows) -> Difference | None:
    """Only its own counts are resampled, which have few distinct values at any size."""
    keys = ("claiming", "unsupported")
    units = [type(one)({key: one[key] for key in keys}) for one in QUESTIONS.by_unit(rows, rows)]
    rate = QUESTIONS.resampled([units])[0]["unsupported_rate"]
    return difference_of(rate[0], rate[1:])


def _severity(row: Prediction) -> float:
    """Long spans that the checker is sure of come first."""
    spans = row.support.spans if row.support else ()
    return sum((one.end - one.start) * (1 - one.support) for one in spans)
