"""`--ckpt_path`: finds the checkpoint, and takes over the options that it depends on."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cings.errors import CingsError
from cings.models.repository import Repository
from cings.runs.checkpoint import Checkpoint
from cings.runs.folder import CheckpointSeries
from cings.runs.recipes import is_a_recipes_own
from cings.runs.tensor_files import DamagedFile

logger = logging.getLogger("cings")


def checkpoint_path(name: str | None, own: CheckpointSeries, fitting: bool) -> Path | None:
    if name != "last":
        path = Path(name).expanduser() if name else None
        return path.resolve() if path and path.is_symlink() else path  # The link will move on.
    if saved := own.saved():
        return saved[-1]
    if not fitting:
        return own.link
    # So one command both starts a job and continues it, however early it was killed.
    logger.warning("%s holds no checkpoint yet, so training starts afresh.", own.folder)
    return None


@contextmanager
def suggest_previous_checkpoint(checkpoint: Path | None) -> Iterator[None]:
    try:
        yield
    except DamagedFile as error:
        saved = CheckpointSeries(checkpoint.parent).saved() if checkpoint else []
        if checkpoint not in saved[1:]:
            raise
        earlier = saved[saved.index(checkpoint) - 1]
        raise CingsError(f"{error} The checkpoint before it is --ckpt_path {earlier}") from error


def adopted_options(checkpoint: Checkpoint, config: Mapping[str, Any]) -> dict[str, Any]:
    """The options, by flag, that the checkpoint's weights depend on."""
    options, model = dict(checkpoint.record.model), config["model"]
    if not options.keys() <= model.keys():
        raise CingsError(
            f"{checkpoint.folder} is not of a {config['model_class']}. "
            "Pass its run's config.yaml as --config."
        )
    base = Path(options["pretrained"])
    if base.is_absolute() and not base.exists():
        logger.warning("%s is gone, so %s stands in for it.", base, model["pretrained"])
        del options["pretrained"]
    layout = checkpoint.record.layout
    objective = {"data.objective": "self_rag"} if layout and layout.reflection else {}
    return {f"model.{name}": value for name, value in options.items()} | objective


def check_overruled(
    checkpoint: Checkpoint,
    adopted: Mapping[str, Any],
    config: Mapping[str, Any],
    defaults: Mapping[str, Any],
    fitting: bool,
) -> None:
    """A model option that the user chose must not give way to the checkpoint's in silence."""
    given = config["model"] | {"pretrained": Repository(config["model"]["pretrained"]).location}
    stored = checkpoint.record.model
    if Path(given["pretrained"]) == checkpoint.folder.resolve().parent.with_name("export"):
        given["pretrained"] = stored["pretrained"]  # It only says which run is meant.
    changes = [
        f"--model.{name} {value}, not {config['model'][name]}"
        for name, value in stored.items()
        if f"model.{name}" in adopted
        and given[name] not in (value, defaults.get(name), None)
        and Repository(str(given[name])).location != value
        and not is_a_recipes_own(name, config["model"][name])
    ]
    message = f"{checkpoint.folder} was trained with {'; '.join(changes)}."
    if changes and fitting:
        raise CingsError(
            f"{message} Continue it with its run's config.yaml, or start a new run without "
            "--ckpt_path."
        )
    if changes:
        logger.warning("%s Its own options are used.", message)
    elif "model.pretrained" in adopted and given["pretrained"] != stored["pretrained"]:
        logger.info("The model is the checkpoint's, %s.", stored["pretrained"])
