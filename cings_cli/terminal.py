"""Keeps users' text from acting on the terminal."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda hit: ascii(hit[0])[1:-1], text)
