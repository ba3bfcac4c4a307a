"""Takes keys and passwords out of a log's fields, which may hold a request's headers."""

import json
import re
from contextlib import suppress
from typing import Any

_NAME = re.compile(
    r"authorization|api.?key|cookie|secret|password"
    r"|(?:access|api|auth|bearer|hf|refresh|session).?token(?!s|i[sz])",
    re.IGNORECASE,
)
# As in a URL's query, a command or a header that is written out.
_IN_TEXT = re.compile(
    rf"((?:{_NAME.pattern})[\"']?(?:=|: ?[\"']|: (?=bearer |basic ))(?:bearer |basic )?"
    r"|\bbearer (?=\S*\d))[^\s&\"']+",
    re.IGNORECASE,
)
_HEADER = re.compile(r"[\w.-]+")


def without_keys(value: Any) -> Any:
    if isinstance(value, str):
        return _text_without_keys(value)
    if isinstance(value, list):
        return [without_keys(one) for one in value if not _is_named_key(one)]
    if isinstance(value, dict):
        return {name: without_keys(one) for name, one in value.items() if not _NAME.search(name)}
    return value


def _is_named_key(item: Any) -> bool:
    """HAR files and OpenTelemetry list headers as pairs of a name and a value."""
    if isinstance(item, dict) and "value" in item:
        name = item.get("name", item.get("key"))
    else:
        name = item[0] if isinstance(item, list) and len(item) == 2 else None
    return isinstance(name, str) and bool(_HEADER.fullmatch(name) and _NAME.search(name))


def _text_without_keys(text: str) -> str:
    if text.lstrip().startswith(("{", "[")) and _NAME.search(text):
        with suppress(ValueError, RecursionError):
            parsed = json.loads(text)
            kept = without_keys(parsed)
            return text if kept == parsed else json.dumps(kept, ensure_ascii=False)
    return _IN_TEXT.sub(r"\1…", text)
