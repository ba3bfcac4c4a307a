"""Code that is imported by name: a benchmark's, or the user's own, as in `file.py:name`."""

import hashlib
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from inspect import isabstract, signature
from math import isfinite
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, TypeVar

from cings.errors import CingsError

_Part = TypeVar("_Part")

OWN_CODE = "or your own as FILE.py:NAME"
_OF_THE_PAPER = ("pope", "amber", "llava_wild", "capmas", "mmbench", "scienceqa", "mme", "gqa")
BENCHMARK_NAMES = (*_OF_THE_PAPER, "chair")


class OfEachBenchmark(Mapping[str, _Part]):
    """One attribute of each file in `cings.benchmarks`, which is imported when it is looked up."""

    def __init__(self, attribute: str) -> None:
        self._attribute = attribute

    def __getitem__(self, name: str) -> _Part:
        if name not in BENCHMARK_NAMES:
            raise KeyError(name)
        return resolve_name(f"cings.benchmarks.{name}:{self._attribute}")

    def __iter__(self) -> Iterator[str]:
        return iter(BENCHMARK_NAMES)

    def __len__(self) -> int:
        return len(BENCHMARK_NAMES)


def is_own(name: str) -> bool:
    return "." in name or ":" in name


def short_name(name: str) -> str:
    return name.replace(":", ".").rpartition(".")[2]


def imported(name: str) -> Any:
    """A function or a class."""
    file, _, attribute = name.rpartition(":")
    try:
        if file.endswith(".py"):
            found = getattr(_module(Path(file).expanduser().resolve()), attribute)
        else:
            found = resolve_name(name)
    except (ImportError, AttributeError, ValueError, OSError) as error:
        raise CingsError(f"Cannot import {name}: {error}. A file goes as FILE.py:NAME.") from error
    if not callable(found):
        raise CingsError(f"{name} is neither a function nor a class.")
    return found


def configured(
    base: type[_Part], known: Mapping[str, type[_Part]], name: str, options: Mapping[str, float]
) -> _Part:
    """One of ours or the user's own subclass of `base`, a dataclass whose fields are numbers."""
    what, kind = base.__name__.lower(), imported(name) if is_own(name) else known.get(name)
    if kind is None:
        raise CingsError(f"The {what} must be one of {', '.join(known)}, {OWN_CODE}, not {name!r}.")
    if not (isinstance(kind, type) and issubclass(kind, base)) or isabstract(kind):
        public = f"{base.__module__.rpartition('.')[0]}.{base.__name__}"
        raise CingsError(f"{name} must be a {public} that has `__call__`.")
    own = list(signature(kind).parameters)
    for option, value in options.items():
        if option not in own:
            raise CingsError(
                f"The {name} {what} has no option {option!r}. It has {', '.join(own) or 'none'}."
            )
        if not (isinstance(value, int | float) and isfinite(value)):
            raise CingsError(f"The {name} {what}'s {option} must be a number, not {value!r}.")
    return kind(**options)


def code_digest(defined: Any) -> str:
    """Of the file that defines it, so that results do not outlive a change to the code."""
    source = Path(getattr(sys.modules.get(defined.__module__), "__file__", None) or "")
    return hashlib.sha256(source.read_bytes() if source.is_file() else b"").hexdigest()[:16]


@cache
def _module(file: Path) -> ModuleType:
    # Under a name of its own, since a user's `json.py` must not stand in for the real one.
    spec = spec_from_file_location(f"cings_extension_{file.stem}", file)
    assert spec and spec.loader
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
