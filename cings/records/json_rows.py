"""JSON Lines, a JSON array, or a single JSON object."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from cings.errors import CingsError

MAX_CHARACTERS = 2**30
_BLANK = re.compile(r"\s*")
_TOO_LARGE = f"one JSON value may have at most {MAX_CHARACTERS:,} characters; use JSON Lines"

Row = tuple[str, object]


def json_rows(file: TextIO, name: str) -> Iterator[Row]:
    """Each row with its origin. The content tells the layout, since file endings often lie."""
    lines = iter(lambda: file.readline(MAX_CHARACTERS + 1), "")
    first = next((line.strip() for line in lines if line.strip()), "")
    file.seek(0)
    is_one_object = first.startswith("{") and first.endswith("}")
    yield from _by_line(file, name) if is_one_object else _whole_file(file, name)


def _by_line(file: TextIO, name: str) -> Iterator[Row]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_CHARACTERS + 1), ""), start=1):
        if len(line) > MAX_CHARACTERS:
            raise CingsError(f"{name}, line {number}: {_TOO_LARGE}.")
        if line.strip():
            with _explained(name, number):
                row = _DECODER.decode(line.strip())
            yield f"{name}, line {number}", row


def _whole_file(file: TextIO, name: str) -> Iterator[Row]:
    text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise CingsError(f"{name}: {_TOO_LARGE}.")
    position, number = _skip_blank(text, 0), 0
    while position < len(text):
        with _explained(name):
            value, end = _DECODER.raw_decode(text, position)
        position = _skip_blank(text, end)
        is_alone = number == 0 and position == len(text) and not isinstance(value, list)
        for row in value if isinstance(value, list) else [value]:
            number += 1
            yield name if is_alone else f"{name}, row {number}", row


def _skip_blank(text: str, position: int) -> int:
    blank = _BLANK.match(text, position)
    return blank.end() if blank else position


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError(f"an object repeats a key, among {', '.join(fields)}")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_refuse_repeated_keys)


@contextmanager
def _explained(name: str, line: int | None = None) -> Iterator[None]:
    where = f"{name}, line {line}" if line else name
    try:
        yield
    except json.JSONDecodeError as error:
        where = f"{name}, line {line or error.lineno}, column {error.colno}"
        raise CingsError(f"{where}: not valid JSON ({error.msg.removesuffix(' at')}).") from error
    except RecursionError as error:
        raise CingsError(f"{where}: the JSON is nested too deeply.") from error
    except ValueError as error:
        raise CingsError(f"{where}: {error}.") from error
