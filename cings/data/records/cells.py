"""Values as tables hold them: all is text, and a list or an object has to be spelled out."""

import ast
import json
import re
import warnings
from contextlib import suppress

_TOKEN = re.compile(
    r"""\s*+(?:
        (?P<value>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d[\d.e+-]*+|True|False|None|nan|\.\.\.)
      | (?P<opening>[\[{(]|array\(|np\.\w{1,12}\()
      | (?P<closing>[\]})]|,\s*+dtype=[^()]{1,20}\))
      | (?P<separator>[,:])
    )""",
    re.VERBOSE | re.DOTALL,
)
_BRACKETS = {"[": ("[", "]"), "(": ("[", "]"), "{": ("{", "}")}
_DECIMAL_INTEGER = re.compile(r"-?\d+\.0")


class Cell(str):
    """Text from a table."""


def without_point_zero(text: str) -> str:
    """pandas writes whole numbers as 12.0 once their column has a gap."""
    return text.removesuffix(".0") if _DECIMAL_INTEGER.fullmatch(text) else text


def spelled_value(text: str) -> object:
    """The list or object that the text spells in JSON, Python or numpy, or else the text."""
    bare = text.strip()
    if bare[:1] + bare[-1:] in ("[]", "{}"):
        for parse in (json.loads, _python_value):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if isinstance(value := parse(bare), list | dict):
                    return value
    return text


def _python_value(text: str) -> object:
    """numpy writes no commas, and Python would glue `['Ana' 'Bo']` into one string."""
    pieces: list[str] = []
    closers: list[str] = []
    position, follows_value = 0, False
    while position < len(text):
        token = _TOKEN.match(text, position)
        if not token or not (kind := token.lastgroup) or (kind == "closing" and not closers):
            raise ValueError("not a literal")
        if follows_value and kind in ("value", "opening"):
            if not (closers and token[0][0].isspace()):  # as in the citations [1][2]
                raise ValueError("not one literal")
            pieces.append(",")
        if kind == "opening":
            opener, closer = _BRACKETS.get(token[kind], ("(", ")"))
            pieces.append(opener)
            closers.append(closer)
        elif kind == "closing":
            pieces.append(closers.pop())
        else:
            pieces.append("None" if token[kind] == "nan" else token[kind])
        position, follows_value = token.end(), kind in ("value", "closing")
    with warnings.catch_warnings(action="ignore"):  # of a backslash that escapes nothing
        value = ast.literal_eval("".join(pieces))
    if value == [...]:  # an omission in prose
        raise ValueError("not a list")
    return value
