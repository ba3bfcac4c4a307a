"""The one option parser, and the options that several commands share.

An option without a type is free text. A typed one is read as YAML, as in `{alpha: 0.5}`.
"""

import sys
from argparse import SUPPRESS
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from jsonargparse import ArgumentParser, Namespace, get_loader, set_loader
from yaml import YAMLError

from cings.errors import CingsError
from cings.runtime.yaml_keys import require_distinct_keys

_load_yaml = get_loader("yaml")


def _load_losing_nothing(text: str) -> Any:
    """Every value is tried as YAML, where a marker such as `## Context` would be a mere comment."""
    value = _load_yaml(text)
    if isinstance(value, dict | list):
        require_distinct_keys(text)
    return text if value is None and text.lstrip().startswith("#") else value


set_loader("yaml", _load_losing_nothing, exceptions=(YAMLError,))


def path(text: str | Path) -> Path:
    return Path(text).expanduser()


class Parser(ArgumentParser):
    @classmethod
    def of(cls, command: str, description: str, usage: str = "[options]") -> "Parser":
        names = {"prog": f"cings {command}", "usage": f"%(prog)s {usage}"}
        return cls(description=description, print_config=None, **names)  # type: ignore[arg-type]

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if not self.exit_on_error:  # jsonargparse is only trying one of several types
            super().error(message, ex)
        print(f"error: {message}\n`{self.prog} --help` lists the options.", file=sys.stderr)
        sys.exit(2)

    def add_switch(self, *names: str, help: str) -> None:
        """It can stand alone, or take true or false."""
        self.add_argument(*names, type=bool, nargs="?", const=True, default=False, help=help)

    def add_mapping(self, name: str, *aliases: str, of: type, help: str) -> None:
        """Its singular, as in `--column question=title`, sets one entry. Read it by `mapping`."""
        self.add_argument(name, *aliases, type=dict[str, of], default={}, help=help)  # type: ignore[valid-type]
        self.add_argument(name.removesuffix("s"), action="append", default=[], help=SUPPRESS)

    def add_model(self, *aliases: str, help: str) -> None:
        self.add_argument("--model", *aliases, required=True, help=help)
        self.add_trust()

    def add_trust(self) -> None:
        self.add_switch("--trust_remote_code", help="Run code that comes with the model.")
        self.add_switch("--allow_pickle", help="Load .bin weights if there are no others.")

    def add_device(self) -> None:
        self.add_argument("--device", help="By default a GPU, if there is one.")

    def add_precision(self) -> None:
        meaning = "auto is bf16 where the hardware has it."
        self.add_argument(
            "--precision", choices=["auto", "bf16", "32"], default="auto", help=meaning
        )

    def add_output(self) -> None:
        self.add_argument("--out", type=path, required=True, help="The folder for the files.")
        self.add_switch("--overwrite", help="Replace files that differ.")


def mapping(options: Namespace, name: str, convert: Callable[[str], Any] = str) -> dict[str, Any]:
    found, singular = dict(options[name]), name.removesuffix("s")
    for entry in options[singular]:
        key, _, value = entry.partition("=")
        try:
            if not (key and value):
                raise ValueError(entry)
            found[key.strip()] = convert(value)
        except ValueError as error:
            kind = "NUMBER" if convert is float else "TEXT"
            raise CingsError(f"--{singular}: expected NAME={kind}, not {entry!r}") from error
    return found
