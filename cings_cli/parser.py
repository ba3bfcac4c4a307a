"""The one option parser. A small command's options are the parameters of its function.

Text stays as it is typed. Any other value is read as YAML, as in `{alpha: 0.5}`.
"""

import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import fields, is_dataclass
from inspect import Parameter, signature
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn, get_args, get_origin, get_type_hints

from docstring_parser import parse
from jsonargparse import ArgumentParser, get_loader, set_loader
from yaml import YAMLError

from cings.runtime.yaml_keys import require_distinct_keys

_load_yaml = get_loader("yaml")
_ALIASES = {("study", "dry_run"): "--dry-run", ("export", "model"): "--ckpt_path"}
# These take the names that a config gives them too, since messages and docs use those.
_SECTIONS = {"reading": "data", "scoring": "scoring"}


def _load_losing_nothing(text: str) -> Any:
    """Every value is tried as YAML, where a marker such as `## Context` would be a mere comment."""
    value = _load_yaml(text)
    if isinstance(value, dict | list):
        require_distinct_keys(text)
    return text if value is None and text.lstrip().startswith("#") else value


set_loader("yaml", _load_losing_nothing, exceptions=(YAMLError,))


def path(text: str | Path) -> Path:
    return Path(text).expanduser()


SWITCH: dict[str, Any] = {"type": bool, "nargs": "?", "const": True, "default": False}
_BY_TYPE: dict[object, dict[str, Any]] = {
    bool: SWITCH,
    str: {},
    str | None: {},
    Path: {"type": Path},
    Path | None: {"type": Path},
    Sequence[str]: {"action": "extend", "nargs": "+"},
}


class Parser(ArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if not self.exit_on_error:  # jsonargparse is only trying one of several types
            super().error(message, ex)
        print(f"error: {message}\n`{self.prog} --help` lists the options.", file=sys.stderr)
        sys.exit(2)


def call(function: Callable[..., None], command: str, summary: str, words: Sequence[str]) -> None:
    """A parameter that is a dataclass is a group of options. Those of `judge` keep its name."""
    parser = Parser(prog=f"cings {command}", description=summary, print_config=None)
    hints = get_type_hints(function).items()
    groups: dict[str, Any] = {name: kind for name, kind in hints if is_dataclass(kind)}
    required = _add_options(parser, function, command)
    for name, kind in groups.items():
        if name == "judge":
            parser.add_class_arguments(kind, name)
        else:
            group = parser.add_argument_group(parse(kind.__doc__ or "").short_description)
            required += _add_options(group, kind, command, _SECTIONS.get(name))
    parser.usage = " ".join(["%(prog)s", *required, "[options]"])

    parameters = signature(function).parameters.values()
    rest = [one.name for one in parameters if one.kind is Parameter.VAR_POSITIONAL]
    switches = [name for name, kind in hints if kind is bool]
    options = parser.parse_args(_options_last(words, switches) if rest else words).as_dict()
    options = {name: _expanded(value) for name, value in options.items()}
    for name, kind in groups.items():
        own = options.get(name) or {one: options.pop(one) for one in signature(kind).parameters}
        options[name] = kind(**own)
    function(*(options.pop(rest[0]) if rest else ()), **options)


def _add_options(parser: Any, owner: Any, command: str, section: str | None = None) -> list[str]:
    """Returns those that are required, as a line of usage shows them."""
    documented = (parse(one.__doc__ or "").params for one in getattr(owner, "__mro__", [owner]))
    meanings = {one.arg_name: one.description for params in documented for one in params}
    defaults = (
        {one.name: one.default_factory for one in fields(owner)} if is_dataclass(owner) else {}
    )
    hints, required = get_type_hints(owner, include_extras=True), []
    for parameter in signature(owner).parameters.values():
        name, kind = parameter.name, hints[parameter.name]
        if is_dataclass(kind):
            continue
        how = _how_to_parse(kind) | {"help": " ".join((meanings[name] or "").split())}
        if parameter.kind is Parameter.VAR_POSITIONAL:
            parser.add_argument(name, nargs="*", default=[], **how)
            required.append(f"[{name.upper()} ...]")
            continue
        if parameter.default is Parameter.empty:
            how["required"] = True
            required.append(f"--{name} {name.upper()}")
        else:
            default = factory() if callable(factory := defaults.get(name)) else parameter.default
            how["default"] = list(default) if isinstance(default, tuple) else default
        aliases = _ALIASES.get((command, name)), section and f"--{section}.{name}"
        parser.add_argument(f"--{name}", *filter(None, aliases), **how)
    return required


def _how_to_parse(kind: Any) -> dict[str, Any]:
    if get_origin(kind) is Annotated:  # with argparse's own settings
        return get_args(kind)[1]
    if get_origin(kind) is Literal:
        return {"choices": get_args(kind)}
    return _BY_TYPE.get(kind, {"type": kind})


def _expanded(value: Any) -> Any:
    """Paths may start with a tilde."""
    if isinstance(value, list):
        return list(map(_expanded, value))
    return value.expanduser() if isinstance(value, Path) else value


def _options_last(words: Sequence[str], switches: Collection[str]) -> list[str]:
    """The parser takes positional arguments in one piece, so an option among them goes after."""

    def is_value(before: str, word: str) -> bool:
        takes_it = before[2:] not in switches or word.lower() in ("true", "false")
        return before.startswith("--") and "=" not in before and takes_it

    goes_after = [
        word.startswith("--") or is_value(before, word) for before, word in pairwise(["", *words])
    ]
    return [words[n] for n in sorted(range(len(words)), key=goes_after.__getitem__)]
