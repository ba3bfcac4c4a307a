"""JSON Lines, a JSON array, or a single JSON object. Only one row is in memory at a time."""

import json
import re
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from cings.data.records.record import Noted, column_key
from cings.errors import CingsError, abridged

MAX_CHARACTERS = 2**30
_CHARACTERS_PER_READ = 2**20
_LONGEST_LITERAL = 16  # The parser blames the start of a literal or escape that is cut short.
_FILLED = re.compile(r"\S")
_TOO_LARGE = f"one JSON value may have at most {MAX_CHARACTERS:,} characters; give each row a line"
_STREAMED = object()
_WRAPPERS = ("data", "examples")  # as SQuAD and LlamaIndex name their list of rows

LocatedRow = tuple[str, object]


def json_rows(file: TextIO, name: str) -> Iterator[LocatedRow]:
    """Each row with its origin. The content tells the layout, since file endings often lie."""
    starts_object = _Window(file, name).peek() == "{"
    file.seek(0)
    is_by_line = starts_object and _is_whole(next(filter(str.strip, _lines(file))))
    file.seek(0)
    yield from _by_line(file, name) if is_by_line else _by_value(_Window(file, name), name)


def json_table_rows(file: TextIO, name: str, known: Collection[str]) -> Iterator[LocatedRow]:
    """The same, but a file's one object may hold its rows in a list, or by column."""
    outline = _outline(_Window(file, name))
    file.seek(0)
    columns = set(map(column_key, outline)).intersection(known) - {"id", "title", *_WRAPPERS}
    wrappers = [key for key, value in outline.items() if value is _STREAMED]
    if len(wrappers) == 1 and not columns:
        yield from _wrapped(_Window(file, name), name, wrappers[0], outline)
    elif columns and _is_by_column(outline):
        for index in next(iter(outline.values())):
            yield f"{name}, row {index}", {key: cells[index] for key, cells in outline.items()}
    else:
        yield from json_rows(file, name)


def _outline(window: "_Window") -> dict[str, Any]:
    """The file's one object, without its list of rows. Nothing, if the file is anything else."""
    outline: dict[str, Any] = {}
    with suppress(CingsError):  # Reading the rows says what is wrong, and where.
        for key in window.members() if window.peek() == "{" else ():
            if key in outline:
                return {}
            if column_key(key) in _WRAPPERS and window.peek() == "[":
                deque(window.elements(), maxlen=0)
                outline[key] = _STREAMED
            else:
                outline[key] = window.value()
        return {} if window.peek() else outline
    return {}


def _wrapped(
    window: "_Window", name: str, wrapper: str, outline: dict[str, Any]
) -> Iterator[LocatedRow]:
    others = abridged([key for key in outline if key != wrapper], limit=10)
    notes = [f"the fields beside {wrapper!r} are unused: {others}"] if others else []
    for key in window.members():
        if key != wrapper:
            window.value()
            continue
        for index, row in enumerate(window.elements()):
            is_noted = index == 0 and isinstance(row, dict)
            yield f"{name}, {wrapper}[{index}]", Noted(row, notes) if is_noted else row


def _is_by_column(outline: dict[str, Any]) -> bool:
    """As pandas' `to_json` and MS MARCO have it: each column maps row numbers to cells."""
    first = next(iter(outline.values()))
    is_numbered = isinstance(first, dict) and first and all(map(str.isdecimal, first))
    return bool(is_numbered) and all(
        isinstance(cells, dict) and cells.keys() == first.keys() for cells in outline.values()
    )


def _is_whole(line: str) -> bool:
    """Whether a line may hold a whole object. One that is too long is refused without parsing."""
    return len(line) > MAX_CHARACTERS or line.rstrip().endswith("}")


def _lines(file: TextIO) -> Iterator[str]:
    return iter(lambda: file.readline(MAX_CHARACTERS + 1), "")


def _by_line(file: TextIO, name: str) -> Iterator[LocatedRow]:
    for number, line in enumerate(_lines(file), start=1):
        origin = f"{name}, line {number}"
        if len(line) > MAX_CHARACTERS:
            raise CingsError(f"{origin}: {_TOO_LARGE}.")
        if line.strip():
            with _explained(origin):
                try:
                    row = _DECODER.decode(line.strip())
                except json.JSONDecodeError as error:
                    raise _invalid(name, number, error.colno, error.msg) from error
            yield origin, row


def _by_value(window: "_Window", name: str) -> Iterator[LocatedRow]:
    number = 0
    while first := window.peek():
        for row in window.elements() if first == "[" else [window.value()]:
            number += 1
            is_alone = number == 1 and first != "[" and not window.peek()
            yield name if is_alone else f"{name}, row {number}", row


class _Window:
    """The part of a file that is being parsed. It widens only for a value that does not fit."""

    def __init__(self, file: TextIO, name: str) -> None:
        self._file = file
        self._name = name
        self._text = ""
        self._position = 0
        self._corner = (1, 1)  # the line and column at which `_text` starts

    def peek(self) -> str:
        """The next character that is not blank, or nothing at the end of the file."""
        while not (found := _FILLED.search(self._text, self._position)):
            self._position = len(self._text)
            if not self._read_more():
                return ""
        self._position = found.start()
        return found[0]

    def members(self) -> Iterator[str]:
        """An object's keys. The caller takes each one's value before asking for the next."""
        separator = "{"
        while self.peek() != "}" and self.peek():
            self._take(separator)
            if self.peek() == "}" and separator == "{":
                break
            key, separator = str(self.value()), ","
            self._take(":")
            yield key
        self._take("}")

    def elements(self) -> Iterator[Any]:
        self._take("[")
        if self.peek() != "]":
            yield self.value()
        while self.peek() != "]":
            self._take(",")
            yield self.value()
        self._take("]")

    def value(self) -> object:
        self.peek()
        while True:
            with _explained(self._name):
                try:
                    value, end = _DECODER.raw_decode(self._text, self._position)
                except json.JSONDecodeError as error:
                    is_open = error.msg.startswith("Unterminated") or self._nears_end(error.pos)
                    if not (is_open and self._read_more()):
                        raise _invalid(self._name, *self._place(error.pos), error.msg) from error
                    continue
            if not (self._nears_end(end) and self._read_more()):
                self._position = end
                return value

    def _take(self, character: str) -> None:
        if self.peek() != character:
            raise _invalid(self._name, *self._place(self._position), "Expecting ',' or ']'")
        self._position += 1

    def _nears_end(self, position: int) -> bool:
        return len(self._text) - position < _LONGEST_LITERAL

    def _read_more(self) -> bool:
        pending = len(self._text) - self._position
        if pending >= MAX_CHARACTERS:
            raise CingsError(f"{self._name}: {_TOO_LARGE}.")
        if more := self._file.read(max(_CHARACTERS_PER_READ, pending)):
            self._corner = self._place(self._position)
            self._text, self._position = self._text[self._position :] + more, 0
        return bool(more)

    def _place(self, position: int) -> tuple[int, int]:
        line, column = self._corner
        if breaks := self._text.count("\n", 0, position):
            return line + breaks, position - self._text.rindex("\n", 0, position)
        return line, column + position


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError(f"an object repeats a key, among {', '.join(fields)}")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_refuse_repeated_keys)


def _invalid(name: str, line: int, column: int, cause: str) -> CingsError:
    where = f"{name}, line {line}, column {column}"
    return CingsError(f"{where}: not valid JSON ({cause.removesuffix(' at')}).")


@contextmanager
def _explained(where: str) -> Iterator[None]:
    try:
        yield
    except RecursionError as error:
        raise CingsError(f"{where}: the JSON is nested too deeply.") from error
    except ValueError as error:
        if isinstance(error, UnicodeDecodeError):  # from reading on, and explained by the caller
            raise
        raise CingsError(f"{where}: {error}.") from error
