"""Refuses a file or folder that is plainly not there, before the seconds that imports take.

Where anything could make the path mean something else, it is left to the command itself.
"""

from collections.abc import Sequence
from pathlib import Path

from cings.data.folder import DEFAULT_FOLDER, DataFolder
from cings.data.records.files import ENDINGS, ending_of
from cings.errors import CingsError
from cings.runs.recipes import require_prerequisites
from cings.runtime.locations import could_be_hub_id
from cings_cli.early_options import UNREAD, early_options

_READ = ("model.pretrained", "data.path", "data.format", "data.folder", "model_class", "data_class")
_DOUBTS = ("ckpt_path", "model", "data", "data.benchmarks", "model.endpoint")
_OURS = {"model_class": "lightning_modules.", "data_class": "datamodules."}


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
