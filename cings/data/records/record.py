"""One row of any source. Its errors name the file, row and cause, and it knows what was read."""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from datetime import date, time
from decimal import Decimal
from functools import lru_cache
from typing import Any

from cings.data.records.cells import Cell, spelled_value, without_point_zero
from cings.errors import CingsError

ABSENT: Any = object()

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# An object in a cell has one of these. Any other is text, such as a record to be described.
_CONTENT_KEYS = {"text", "value", "sentences", "passage_text", "sent_id"}


@lru_cache(maxsize=1024, typed=True)
def column_key(name: Hashable) -> str:
    return str(name).removeprefix("\ufeff").strip().lower()


def pulled(fields: Mapping[str, Any], path: str) -> tuple[Any, dict[str, Any]]:
    """The value at the path, or ABSENT, and the fields without it. A name may itself have dots."""
    key = column_key(path)
    return _pulled(fields, [key] if key in fields else key.split("."))


def _pulled(value: Any, steps: Sequence[str]) -> tuple[Any, Any]:
    inner: Any = spelled_value(value) if isinstance(value, str) else value
    if isinstance(inner, list):  # The path goes on through each item.
        pairs = [_pulled(item, steps) for item in inner]
        found = [one for one, _ in pairs if one is not ABSENT]
        flat = [item for one in found for item in (one if isinstance(one, list) else [one])]
        return (flat, [rest for _, rest in pairs]) if found else (ABSENT, value)
    keys = [key for key in inner if column_key(key) == steps[0]] if isinstance(inner, dict) else []
    if not keys:
        return ABSENT, value
    rest = dict(inner)
    if len(steps) == 1:
        return rest.pop(keys[0]), rest
    child, rest[keys[0]] = _pulled(inner[keys[0]], steps[1:])
    return (ABSENT, value) if child is ABSENT else (child, rest)


_CONTENT_KEYS |= {"wiki_context", "search_context"}


class Noted(dict[str, Any]):
    """A row's fields, with what the reader of its file has to report."""

    def __init__(self, fields: Mapping[str, Any], notes: Iterable[str]) -> None:
        super().__init__(fields)
        self.notes = list(notes)


class Record:
    """Column names ignore case. Methods that take several names use the first that is filled.

    Every method that returns a field's content marks it as read, and `unused` names the others.
    Looking into `fields` marks nothing. Whoever reads text and leaves it out adds to `notes`.
    """

    def __init__(self, fields: object, origin: str, number: int = 0) -> None:
        self.origin = origin
        self.number = number
        if not isinstance(fields, Mapping):
            raise self.error(f"expected an object with named fields, found {_kind(fields)}")
        self.fields = {column_key(name): value for name, value in fields.items()}
        if len(self.fields) < len(fields):
            names = ", ".join(map(str, fields))
            raise self.error(f"two columns differ only in case or spacing: {names}")
        self._spellings = {column_key(name): str(name) for name in fields}
        self.notes = fields.notes if isinstance(fields, Noted) else []
        self._labels: dict[str, str] = {}  # the source's name for each column that was chosen
        self._displaced: list[str] = []
        self._read: set[str] = set()
        self._opened: dict[str, tuple[str, Record]] = {}

    def error(self, cause: str) -> CingsError:
        return CingsError(f"{self.origin}: {cause}.")

    def missing(self, *names: str, advice: str = "") -> CingsError:
        wanted, present = " or ".join(map(repr, names)), ", ".join(self.fields) or "none"
        error = self.error(f"no column {wanted}; the row has {present}")
        return CingsError(f"{error}\n{advice}") if advice else error

    def unused(self) -> Iterator[str]:
        """The fields that hold something and were not read, under the source's names."""
        yield from self._displaced
        for name, value in self.fields.items():
            if name not in self._read and is_filled(value):
                yield self.label(name)
        for label, child in self._opened.values():
            yield from (f"{label}.{inner}".lstrip(".") for inner in child.unused())

    def take_the_rest(self) -> dict[str, Any]:
        """The fields that were not read, under the source's spelling, as plain JSON values."""
        taken = {*self._read, *self._labels}
        names = [name for name in self.fields if name not in taken]
        if not names:
            return {}
        self._read.update(names)
        rest = {self._spellings.get(name, name): self.fields[name] for name in names}
        filled = {name: value for name, value in rest.items() if is_filled(value)}
        return json.loads(json.dumps(filled, default=str), parse_constant=lambda _: None)

    def label(self, name: str) -> str:
        return self._labels.get(name) or name

    def renamed(self, columns: Mapping[str, str]) -> Record:
        """`columns` maps our name to the source's, or to nothing to leave that column out.

        Such a column is chosen: no other name for the same thing is looked at.
        """
        if not columns:
            return self
        record, rest, moved = copy(self), self.fields, {}
        record._labels = self._labels | {column_key(a): column_key(b) for a, b in columns.items()}
        for ours, theirs in columns.items():
            if theirs and (value := pulled(self.fields, theirs)[0]) is not ABSENT:
                moved[column_key(ours)], rest = value, pulled(rest, theirs)[1]
        hidden = [name for name in map(column_key, columns) if name in rest]
        record._displaced = [*self._displaced, *(one for one in hidden if is_filled(rest[one]))]
        record.fields = {name: rest[name] for name in rest if name not in hidden} | moved
        return record

    def with_fields(self, /, **fields: object) -> Record:
        """A copy with further fields. What is read from either record counts as read in both."""
        record = copy(self)
        record.fields = self.fields | fields
        return record

    def with_chosen(self, /, **fields: object) -> Record:
        """A copy with fields that were computed from others. The others stay read or unread."""
        if not fields:
            return self
        record = self.with_fields(**fields)
        record._labels = {name: name for name in fields} | self._labels
        unread = {self.label(name) for name in self.fields if name not in fields}
        record._displaced = [name for name in self.unused() if name not in unread]
        record._displaced += self._displaced
        record._read, record._opened = self._read - set(fields), {}
        return record

    def is_chosen(self, *names: str) -> bool:
        return any(map(self._labels.get, names))

    @property
    def id(self) -> str:
        text = self.optional_text("id").strip()
        is_cell = isinstance(self.fields.get("id"), Cell)
        return (without_point_zero(text) if is_cell else text) or f"row-{self.number}"

    def has(self, *names: str) -> bool:
        return not self.fields.keys().isdisjoint(names)

    def require(self, *names: str, advice: str = "") -> None:
        if not self.has(*names):
            raise self.missing(*names, advice=advice)

    def peek(self, *names: str) -> tuple[str, Any]:
        """The column that would be used, and its value. It is not marked as read."""
        if self._labels:
            names = tuple(name for name in names if self._labels.get(name)) or names
        for name in names:
            if name in self.fields and self.fields[name] not in (None, "", []):
                return name, self.fields[name]
        return names[0], None

    def take(self, *names: str) -> tuple[str, Any]:
        name, value = self.peek(*names)
        self._read.add(name)
        return name, value

    def flag(self, name: str) -> bool:
        return name in self.fields and _truth(self.take(name)[1]) is True

    def optional_flag(self, *names: str) -> bool | None:
        name, value = self.take(*names)
        if is_filled(value) and _truth(value) is None:
            raise self.error(f"{self.label(name)!r} should be true or false, not {value!r:.40}")
        return _truth(value)

    def text(self, *names: str) -> str:
        self.require(*names)
        return self.optional_text(*names)

    def filled_text(self, *names: str) -> str:
        """Stripped, and never blank."""
        if not (text := self.text(*names).strip()):
            raise self.error(f"{next(filter(self.has, names))!r} is empty")
        return text

    def optional_text(self, *names: str) -> str:
        return self.as_text(*self.take(*names))

    def texts(self, *names: str) -> tuple[str, ...]:
        """A string or a list of strings, stripped, without the blank ones."""
        name, items = self.items(*names)
        texts = (self.as_text(name, item).strip() for item in items)
        return tuple(dict.fromkeys(text for text in texts if text))

    def mapping(self, name: str) -> dict[str, Any]:
        """The object in a column, as it stands. Anything else there is another program's."""
        return self.take(name)[1] if isinstance(self.fields.get(name), dict) else {}

    def records(self, name: str) -> list[Record]:
        self.require(name)
        return [self.child(name, item, n) for n, item in enumerate(self.items(name)[1])]

    def optional_records(self, name: str) -> list[Record]:
        return self.records(name) if self.has(name) else []

    def child(self, name: str, fields: object, index: int | None = None) -> Record:
        """An object within a column. Without an index, the name is data, such as an id."""
        label = self.label(name)
        origin = f"{self.origin}, {label}" + ("" if index is None else f"[{index}]")
        if origin not in self._opened:
            child = Record(fields, origin)
            child.notes = self.notes
            self._opened[origin] = "" if index is None else label, child
        return self._opened[origin][1]

    def items(self, *names: str) -> tuple[str, list[Any]]:
        """The column that was used and its list. A single value is a list of one."""
        self.take(*names)
        return self.peek_items(*names)

    def peek_items(self, *names: str) -> tuple[str, list[Any]]:
        name, value = self.peek(*names)
        if value is None:
            return name, []
        # A table that was converted to JSON still has its lists spelled out.
        if isinstance(value, Cell) or (isinstance(value, str) and self.label(name).endswith("s")):
            spelled = spelled_value(value)
            is_text = isinstance(spelled, dict) and not _is_content(spelled, name)
            value = value if is_text else spelled
        if isinstance(value, Mapping):
            return name, _as_rows(value)
        return name, list(value) if isinstance(value, list | tuple) else [value]

    def as_text(self, name: str, value: object) -> str:
        if value is None or value != value:  # pandas writes NaN for a gap
            return ""
        if isinstance(value, (bool, int, float)):
            return without_point_zero(json.dumps(value))
        if isinstance(value, (date, time, Decimal)):  # as Parquet may hold
            return str(value).removesuffix(" 00:00:00")
        if not isinstance(value, str):
            raise self.error(f"{self.label(name)!r} should be text, but holds {_kind(value)}")
        try:
            value.encode()
        except UnicodeEncodeError as error:
            half = ascii(value[error.start])
            raise self.error(f"{name!r} holds {half}, which is half of a character") from error
        return value.replace("\r\n", "\n")


def is_filled(value: object) -> bool:
    if value is None:
        return False
    pending = [value]
    while pending:
        one = pending.pop()
        if isinstance(one, Mapping | list | tuple):
            pending += one.values() if isinstance(one, Mapping) else one
        elif one.strip() if isinstance(one, str) else not (one is None or _is_nan(one)):
            return True
    return False


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and value != value


def _truth(value: object) -> bool | None:
    return _TRUTHS.get(without_point_zero(str(value).strip().lower()))


def _is_content(spelled: Mapping[Any, Any], name: str) -> bool:
    keys = _CONTENT_KEYS.intersection(map(column_key, spelled))
    return bool(keys) and (name.startswith("answer") or _is_columns(spelled))


def _is_columns(value: Mapping[Any, Any]) -> bool:
    columns = value.values()
    return all(isinstance(one, list) for one in columns) and len(set(map(len, columns))) == 1


def _as_rows(value: Mapping[Any, Any]) -> list[Any]:
    """`datasets` stores a list of objects as one object of lists."""
    if not _is_columns(value):
        return [value]
    return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]


def _kind(value: object) -> str:
    kinds = {dict: "an object", list: "a list", str: "text", Cell: "text", type(None): "null"}
    if value is ...:
        return "a list that numpy cut short with '...'"
    return kinds.get(type(value), f"a value of type {type(value).__name__}")
