"""One row of any source, with typed access whose errors name the file, row and cause."""

from __future__ import annotations

import ast
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from cings.data.examples import Disambiguation, Passage
from cings.errors import CingsError


class Cell(str):
    """Text from a spreadsheet, which can hold a list only by spelling it out."""


def column_key(name: object) -> str:
    return str(name).strip().lower()


class Record:
    """Column names ignore case. Methods that take several names use the first that is filled."""

    def __init__(self, fields: object, origin: str, number: int = 0) -> None:
        self.origin = origin
        self.number = number
        if not isinstance(fields, Mapping):
            raise self.error(f"expected an object with named fields, found {_kind(fields)}")
        self.fields = {column_key(name): value for name, value in fields.items()}
        if len(self.fields) < len(fields):
            raise self.error(f"two columns differ only in case or spacing: {', '.join(fields)}")

    def error(self, cause: str) -> CingsError:
        return CingsError(f"{self.origin}: {cause}.")

    def missing(self, *names: str) -> CingsError:
        wanted = " or ".join(map(repr, names))
        return self.error(f"no column {wanted}; the row has {', '.join(self.fields) or 'none'}")

    def renamed(self, columns: Mapping[str, str]) -> Record:
        """`columns` maps our name for a column to the source's."""
        if not columns:
            return self
        ours = {column_key(theirs): column_key(name) for name, theirs in columns.items()}
        kept = {k: v for k, v in self.fields.items() if k not in ours and k not in ours.values()}
        moved = {ours[name]: value for name, value in self.fields.items() if name in ours}
        return Record(kept | moved, self.origin, self.number)

    @property
    def id(self) -> str:
        return self.optional_text("id").strip() or f"row-{self.number}"

    def has(self, *names: str) -> bool:
        return any(name in self.fields for name in names)

    def require(self, *names: str) -> None:
        if not self.has(*names):
            raise self.missing(*names)

    def flag(self, name: str) -> bool:
        return str(self.fields.get(name)).strip().lower() in ("true", "1")

    def text(self, *names: str) -> str:
        self.require(*names)
        return self.optional_text(*names)

    def filled_text(self, *names: str) -> str:
        """Stripped, and never blank."""
        if not (text := self.text(*names).strip()):
            raise self.error(f"{next(filter(self.has, names))!r} is empty")
        return text

    def optional_text(self, *names: str) -> str:
        return self._as_text(*self._first(names))

    def texts(self, *names: str) -> tuple[str, ...]:
        """A string or a list of strings, stripped, without the blank ones."""
        name, items = self.items(*names)
        texts = (self._as_text(name, item).strip() for item in items)
        return tuple(dict.fromkeys(text for text in texts if text))

    def passages(self, *names: str) -> tuple[Passage, ...]:
        name, items = self.items(*names)
        passages = (self.passage(name, item) for item in items)
        return tuple(passage for passage in passages if passage.text.strip())

    def passage(self, name: str, item: object) -> Passage:
        if not isinstance(item, Mapping):
            return Passage(self._as_text(name, item))
        return Record(item, f"{self.origin}, in {name!r}").as_passage()

    def as_passage(self) -> Passage:
        id = self.fields.get("id")
        is_marked = self.fields.get("gold") is not None or self.has("isgold") or self.is_papers_gold
        return Passage(
            self.text("text"),
            self.optional_text("title"),
            str(id) if isinstance(id, str | int) else "",
            (self.flag("gold") or self.is_papers_gold) if is_marked else None,
        )

    @property
    def is_papers_gold(self) -> bool:
        return self.flag("isgold") or self.fields.get("score") == "gold"

    def mapping(self, name: str) -> dict[str, Any]:
        """The object in a column, as it stands. Anything else there is another program's."""
        value = self.fields.get(name)
        return value if isinstance(value, dict) else {}

    def disambiguations(self) -> tuple[Disambiguation, ...]:
        readings = []
        for item in self.records("disambiguations") if self.has("disambiguations") else ():
            if not (answers := item.texts("answers", "answer")):
                raise item.error("it has no 'answers'")
            found = None if item.fields.get("found") is None else item.text("found")
            readings.append(Disambiguation(item.text("question"), answers, found))
        return tuple(readings)

    def records(self, name: str) -> list[Record]:
        self.require(name)
        _, items = self.items(name)
        return [Record(item, f"{self.origin}, {name}[{n}]") for n, item in enumerate(items)]

    def items(self, *names: str) -> tuple[str, list[Any]]:
        """The column that was used and its list. A single value is a list of one."""
        name, value = self._first(names)
        if isinstance(value, Cell):
            value = _spelled_list(value)
        if value is None:
            return name, []
        return name, list(value) if isinstance(value, list | tuple) else [value]

    def _first(self, names: tuple[str, ...]) -> tuple[str, Any]:
        filled = (name for name in names if self.fields.get(name) not in (None, "", []))
        name = next(filled, None)
        return (name, self.fields[name]) if name else (names[0], None)

    def _as_text(self, name: str, value: object) -> str:
        if value is None:
            return ""
        if isinstance(value, bool | int | float):
            return "" if value != value else json.dumps(value)  # pandas writes NaN for a gap
        if not isinstance(value, str):
            raise self.error(f"{name!r} should be text, but holds {_kind(value)}")
        try:
            value.encode()
        except UnicodeEncodeError as error:
            half = ascii(value[error.start])
            raise self.error(f"{name!r} holds {half}, which is half of a character") from error
        return value.replace("\r\n", "\n")


def _spelled_list(cell: str) -> object:
    """The list that a cell spells in JSON or, as pandas writes it, in Python. Else the cell."""
    text = cell.strip()
    if text.startswith("[") and text.endswith("]"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                items = parse(text)
                if isinstance(items, list) and all(isinstance(item, str | dict) for item in items):
                    return items
    return cell


def _kind(value: object) -> str:
    kinds = {dict: "an object", list: "a list", str: "text", Cell: "text", type(None): "null"}
    return kinds.get(type(value), f"a value of type {type(value).__name__}")
