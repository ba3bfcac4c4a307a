"""Fields within fields, named with dots, as in `request.messages`."""

from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from cings.data.records.cells import Cell, spelled_value

ABSENT: Any = object()


@lru_cache(maxsize=1024, typed=True)
def column_key(name: Hashable) -> str:
    return str(name).removeprefix("\ufeff").strip().lower()


def pulled(fields: Mapping[str, Any], path: str) -> tuple[Any, dict[str, Any]]:
    """The value at the path, or ABSENT, and the fields without it. A name may itself have dots."""
    key = column_key(path)
    return _pulled(fields, [key] if key in fields else key.split("."))


def _pulled(value: Any, steps: Sequence[str]) -> tuple[Any, Any]:
    inner: Any = spelled_value(value) if isinstance(value, Cell) else value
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
