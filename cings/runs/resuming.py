"""`--ckpt_path`: finds the checkpoint, and takes over the options that it depends on."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cings.errors import CingsError
from cings.runs.checkpoint import Checkpoint
from cings.runs.checkpoint_series import CheckpointSeries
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
def offering_an_earlier_one(checkpoint: Path | None) -> Iterator[None]:
    try:
        yield
    except DamagedFile as error:
        saved = CheckpointSeries(checkpoint.parent).saved() if checkpoint else []
        if checkpoint not in saved[1:]:
            raise
        earlier = saved[saved.index(checkpoint) - 1]
        raise CingsError(f"{error} The checkpoint before it is --ckpt_path {earlier}") from error


def adopted_options(checkpoint: Checkpoint, config: Mapping[str, Any]) -> dict[str, Any]:
    """By flag. A checkpoint's weights only make sense on their base model, in their own layout."""
    options, model, data = dict(checkpoint.record.model), config["model"], config["data"]
    if not options.keys() <= model.keys():
        raise CingsError(
            f"{checkpoint.folder} is not of a {config['model_class']}. "
            "Pass its run's config.yaml as --config."
        )
    base = Path(options["pretrained"])
    if base.is_absolute() and not base.exists():
        logger.warning("%s is gone, so %s stands in for it.", base, model["pretrained"])
        del options["pretrained"]
    learnt = checkpoint.record.layout
    layout = learnt.on_side(data.get("context_side") or learnt.context_side)
    unset = {name: value for name, value in asdict(layout).items() if data.get(name, "") is None}
    return {
        **{f"model.{name}": value for name, value in options.items()},
        **{f"data.{name}": value for name, value in unset.items()},
        **({"data.objective": "self_rag"} if layout.reflection else {}),
    }
