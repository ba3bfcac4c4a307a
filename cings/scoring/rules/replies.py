"""Reads short replies as a person would, to tell where an official rule has to guess."""

import re

_YES_OR_NO = re.compile(r"[\W_]*(yes|no)\b", re.IGNORECASE)


def leading_yes_or_no(reply: str) -> str | None:
    found = _YES_OR_NO.match(reply)
    return found[1].lower() if found else None
