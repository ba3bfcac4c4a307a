"""Finds the module and DataModule that the configs name, whose signatures define the options."""

from collections.abc import Sequence
from typing import Any

from lightning.pytorch import LightningDataModule, LightningModule

from cings.errors import CingsError
from cings.extensions import imported
from cings_cli.early_options import early_options

DEFAULT_CLASSES = {
    "model_class": "lightning_modules.TextModule",
    "data_class": "datamodules.TextDataModule",
}


def chosen_classes(arguments: Sequence[str]) -> tuple[Any, Any]:
    names = DEFAULT_CLASSES | early_options(arguments, list(DEFAULT_CLASSES))
    model, data = names["model_class"], names["data_class"]
    return _imported(model, LightningModule), _imported(data, LightningDataModule)


def _imported(name: object, base: type) -> type:
    found = imported(str(name))
    if not (isinstance(found, type) and issubclass(found, base)):
        raise CingsError(f"{name} is not a {base.__name__}.")
    return found
