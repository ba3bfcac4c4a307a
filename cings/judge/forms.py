"""The JSON in which a reply is asked for, where a server can hold it to a schema."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

Schema = Mapping[str, Any]
TEXT: Schema = {"type": "string"}


@dataclass(frozen=True)
class Form:
    """`write` puts the fields' values as the instructions ask, so that one parser reads both."""

    fields: Mapping[str, Schema]
    write: Callable[..., str]

    @classmethod
    def labelled(cls, label: str, schema: Schema = TEXT) -> "Form":
        return cls({label.lower().replace(" ", "_"): schema}, lambda value: f"{label}: {value}")

    @classmethod
    def for_each(cls, count: int, schema: Schema) -> "Form":
        fields = {str(number): schema for number in range(1, count + 1)}
        return cls(fields, lambda *values: numbered_lines(values))

    @property
    def schema(self) -> Schema:
        return {
            "type": "object",
            "properties": self.fields,
            "required": list(self.fields),
            "additionalProperties": False,
        }

    def as_text(self, reply: str) -> str:
        """A reply that is not this JSON stays as it is."""
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            found = json.loads(reply.strip().strip("`").removeprefix("json"))
            if all(_fits(found[name], schema) for name, schema in self.fields.items()):
                return self.write(*(found[name] for name in self.fields))
        return reply


def one_of(choices: Iterable[str] | Iterable[int]) -> Schema:
    values = list(choices)
    return {"type": "integer" if isinstance(values[0], int) else "string", "enum": values}


def numbered_lines(values: Iterable[object]) -> str:
    lines = (" ".join(str(value).split()) for value in values)
    return "\n".join(f"{number}. {line}" for number, line in enumerate(lines, start=1))


def _fits(value: object, schema: Schema) -> bool:
    """A server may take a schema and ignore it."""
    return value is not None and isinstance(value, list) == (schema["type"] == "array")
