"""The few options that are wanted before the full parser exists, which has to import Lightning."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import yaml

UNREAD = "unread config"  # set if there is one, which the full parser will explain


def early_options(arguments: Sequence[str], flags: Sequence[str]) -> dict[str, Any]:
    """Those of the flags that are set. As with any option, the last config or flag decides."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    common: Any = {"dest": "settings", "action": "append", "nargs": "?"}
    parser.add_argument("-c", "--config", type=_settings_in, **common)
    for flag in flags:
        parser.add_argument(f"--{flag}", type=partial(_setting, flag), **common)
    found: dict[str, Any] = {}
    for settings in parser.parse_known_args(arguments)[0].settings or ():
        found |= settings or {}
    return {flag: found[flag] for flag in (*flags, UNREAD) if flag in found}


def _setting(flag: str, value: str) -> dict[str, Any]:
    return {flag: None if value == "null" else value}


def _settings_in(config: str) -> dict[str, Any]:
    with suppress(OSError, ValueError, yaml.YAMLError, RecursionError):
        if isinstance(settings := yaml.safe_load(Path(config).expanduser().read_bytes()), dict):
            sections = ((name, one) for name, one in settings.items() if isinstance(one, dict))
            dotted = {f"{name}.{key}": one[key] for name, one in sections for key in one}
            plain = {name: one for name, one in settings.items() if not isinstance(one, dict)}
            return plain | dotted
    return {UNREAD: config}
