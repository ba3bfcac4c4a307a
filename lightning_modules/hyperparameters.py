"""A run's options as plain values: for its loggers, for its checkpoints, and back from those."""

import json
import logging
from collections.abc import Mapping
from inspect import signature
from pathlib import Path
from typing import Any

import yaml
from lightning.pytorch import Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from torch.utils.tensorboard.summary import hparams

from cings.errors import CingsError
from cings.extensions import is_own
from cings.runs.checkpoint import Checkpoint
from cings.runtime.storage import write_text

logger = logging.getLogger("cings")

# A checkpoint may be a stranger's, so it cannot decide what is run or where files are written.
_USERS_OWN = ("trust_remote_code", "allow_pickle", "feature_cache", "no_context_adapter")
_MAY_NAME_CODE = ("loss", "decoder")
_OF_A_TEST = """pretrained decoder decoder_options no_context_adapter max_new_tokens quantization
    path benchmarks name context top_k prompt limit sample distractors precision"""


def plain(options: Mapping[str, Any]) -> dict[str, Any]:
    """A Path becomes text, so that a checkpoint opens without running a pickle."""
    return json.loads(json.dumps(options, default=str))


def for_a_test(
    sections: Mapping[str, Mapping[str, Any]], training: Mapping[str, Any]
) -> dict[str, Any]:
    """A test's options for training are mere defaults, so the model's record takes their place."""
    asking = {
        section: {name: value for name, value in values.items() if name in _OF_A_TEST.split()}
        for section, values in sections.items()
    }
    return asking | {"training": training}


def log_hyperparameters(trainer: Trainer, sections: Mapping[str, Mapping[str, Any]]) -> None:
    """Logs the options. A test keeps the training's, so that its scores stand beside them."""
    options = {
        f"{section}.{name}": value if isinstance(value, int | float | str) else json.dumps(value)
        for section, values in sections.items()
        for name, value in plain(values).items()
    }
    for one in trainer.loggers if trainer.is_global_zero else ():
        if not isinstance(one, TensorBoardLogger):
            one.log_hyperparams(options)
            continue
        file = Path(one.log_dir, one.NAME_HPARAMS_FILE)
        if trainer.state.fn == "fit" or not (file.exists() and yaml.safe_load(file.read_bytes())):
            # Without an experiment's list of metrics, TensorBoard offers every scalar as one.
            _, session_start, _ = hparams(options, {})
            one.experiment._get_file_writer().add_summary(session_start)
            write_text(file, yaml.safe_dump(options, sort_keys=False))


def restored_options(
    kind: type, checkpoint: Checkpoint, given: Mapping[str, Any]
) -> dict[str, Any]:
    """The options with which `kind` builds the checkpoint's model. The `given` ones win."""
    constructors = (vars(base)["__init__"] for base in kind.__mro__ if "__init__" in vars(base))
    accepted = {name for one in constructors for name in signature(one).parameters}
    record = checkpoint.record
    if not record.model.keys() <= accepted:
        raise CingsError(f"{checkpoint.folder} is not of a {kind.__name__}.")
    recipe = {name: value for name, value in record.recipe.items() if "loss" not in name}
    saved = recipe | checkpoint.state().get("hyper_parameters", {}) | record.model
    for name in _MAY_NAME_CODE:
        if name not in given and is_own(saved.get(name, "")):
            logger.warning("To run %s again, pass it as `%s`.", saved.pop(name), name)
            saved.pop(f"{name}_options", None)
    return {name: saved[name] for name in accepted - set(_USERS_OWN) if name in saved} | {**given}
