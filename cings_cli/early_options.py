"""Options that are wanted before Lightning is imported, and the inputs that are plainly missing.

Where anything could make the path mean something else, it is left to the command itself.
"""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from cings.data.folder import DEFAULT_FOLDER, DataFolder
from cings.data.records.files import ENDINGS, ending_of
from cings.errors import CingsError
from cings.runs.recipes import require_prerequisites
from cings.runtime.storage import could_be_hub_id

UNREAD = "unread config"  # set if there is one, which the full parser will explain

_READ = ("model.pretrained", "data.path", "data.format", "data.folder", "model_class", "data_class")
_DOUBTS = ("ckpt_path", "model", "data", "data.benchmarks", "model.endpoint")
_OURS = {"model_class": "lightning_modules.", "data_class": "datamodules."}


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


def refuse_missing_inputs(arguments: Sequence[str]) -> None:
    options = early_options(arguments, (*_READ, *_DOUBTS))
    if _is_in_doubt(arguments, options):
        return
    model, data = (str(options.get(flag) or "") for flag in _READ[:2])
    require_prerequisites({"model": {"pretrained": model}, "data": {"path": data}})
    if model and not (could_be_hub_id(model) or Path(model).expanduser().exists()):
        raise CingsError(f"There is no model folder {model}.")
    file, folder = Path(data).expanduser(), Path(str(options.get("data.folder") or DEFAULT_FOLDER))
    is_file = ending_of(file) in ENDINGS and options.get("data.format", "auto") == "auto"
    if is_file and not file.exists() and not DataFolder(folder.expanduser()).supplies(file):
        raise CingsError(f"There is no file {file}.")


def _is_in_doubt(arguments: Sequence[str], options: dict[str, object]) -> bool:
    flags = {word.partition("=")[0] for word in arguments if word.startswith("-")}
    watched = {f"--{name}" for name in (*_READ, *_DOUBTS, "config")}
    is_abbreviated = any(one.startswith(flag) for flag in flags - watched for one in watched)
    only_prints = any(flag == "-h" or flag.startswith(("--h", "--p")) for flag in flags)
    has_own_class = not all(str(options.get(k, v)).startswith(v) for k, v in _OURS.items())
    return (
        is_abbreviated or only_prints or has_own_class or any(map(options.get, (UNREAD, *_DOUBTS)))
    )
