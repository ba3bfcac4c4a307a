"""Values as tables hold them: in a number format, or as text that spells out a list or object."""

import ast
import calendar
import json
import re
import warnings
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal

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

_PART = re.compile(
    r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|\[\$(?P<currency>[^\]-]*)[^\]]*\]'
    r"|(?P<hidden>\[[^\]]*\]|[_*].)"
    r"|(?P<code>(?i:general|am/pm|y+|m+|d+|h+|s+)|[#0?][#0?,]*(?:\.[#0?]+)?(?:E[+-]0+)?)"
    r"|(?P<plain>.)"
)
_BY_LOCALE = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd h:mm"}  # Each computer differs.
_EXCELS_DIGITS = 15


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


def shown(value: object, number_format: str) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}" + (
            f":{seconds:02}" if "s" in number_format else ""
        )
    sections = _sections(_BY_LOCALE.get(number_format, number_format))
    if isinstance(value, date | time):
        return _moment(value, sections[0])
    assert isinstance(value, int | float)
    if value < 0 and len(sections) > 1:  # That section writes its own sign.
        return _number(-value, sections[1])
    return ("-" if value < 0 else "") + _number(abs(value), sections[0])


def _sections(number_format: str) -> list[list[tuple[bool, str]]]:
    """For positive and negative numbers: each part's text, and whether it is a code."""
    sections: list[list[tuple[bool, str]]] = [[]]
    for part in _PART.finditer(number_format):
        if part["plain"] == ";":
            sections.append([])
        elif part.lastgroup and part.lastgroup != "hidden":
            is_code = part.lastgroup == "code" or part["plain"] == "%"
            sections[-1].append((is_code, part[part.lastgroup]))
    return [one for one in sections if one and one != [(False, "@")]] or [[(True, "General")]]


def _number(value: float, parts: list[tuple[bool, str]]) -> str:
    general = str(value) if isinstance(value, int) else f"{value:.{_EXCELS_DIGITS}g}"
    number = Decimal(general) * (100 if (True, "%") in parts else 1)
    codes = [text for is_code, text in parts if is_code and text != "%"]
    if len(codes) > 1 and set("".join(codes)) == {"0"}:  # as in 000-0000
        digits = iter(f"{number:0{len(''.join(codes))}.0f}")
        if len(f"{number:.0f}") <= len("".join(codes)):
            return "".join(
                "".join(next(digits) for _ in text) if is_code else text for is_code, text in parts
            )
    if len(codes) != 1 or not number.is_finite():  # such as a fraction
        return general
    written = _digits(number, codes[0]) if codes[0][0] in "#0?" else general
    return "".join(written if part == (True, codes[0]) else part[1] for part in parts).strip()


def _digits(number: Decimal, code: str) -> str:
    mantissa, _, exponent = code.partition("E")
    whole, _, fraction = mantissa.partition(".")
    if exponent:
        return f"{float(number):.{len(fraction)}E}"
    number /= 1000 ** (len(whole) - len(whole.rstrip(",")))
    scaled = number.scaleb(len(fraction)).to_integral_value(ROUND_HALF_UP).scaleb(-len(fraction))
    grouping = "," if "," in whole.rstrip(",") else ""
    left, _, right = f"{scaled:{grouping}.{len(fraction)}f}".partition(".")
    right = right.rstrip("0").ljust(fraction.count("0"), "0")
    return left.zfill(whole.count("0")) + (f".{right}" if right else "")


def _moment(value: date | time, parts: list[tuple[bool, str]]) -> str:
    if isinstance(value, time):
        value = datetime.combine(date.min, value)
    elif not isinstance(value, datetime):
        value = datetime.combine(value, time())
    codes = [text.lower() for is_code, text in parts if is_code]
    hour = (value.hour % 12 or 12) if "am/pm" in codes else value.hour
    numbers = {"d": value.day, "m": value.month, "h": hour, "s": value.second}
    names = {
        "am/pm": "PM" if value.hour >= 12 else "AM",
        "mmm": calendar.month_abbr[value.month],
        "mmmm": calendar.month_name[value.month],
        "mmmmm": calendar.month_name[value.month][0],
        "ddd": calendar.day_abbr[value.weekday()],
        "dddd": calendar.day_name[value.weekday()],
        "yy": f"{value:%y}",
    }

    def written(index: int, code: str) -> str:
        if code in names or code[0] not in numbers:
            return names.get(code, str(value.year) if code[0] == "y" else code)
        before, after = ["", *codes][index], [*codes, ""][index + 1]
        is_minute = code[0] == "m" and (before.startswith("h") or after.startswith("s"))
        return str(value.minute if is_minute else numbers[code[0]]).zfill(len(code))

    texts = (written(index, code) for index, code in enumerate(codes))
    return "".join(next(texts) if is_code else text for is_code, text in parts)
