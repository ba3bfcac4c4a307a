"""Gives the paper's base models the chat template and system text that its authors used."""

import logging

import yaml
from jsonargparse import Namespace

from cings.runtime.locations import shipped_configs

logger = logging.getLogger("cings")

_OPTIONS = ("chat_template", "system")


def complete_layout(config: Namespace) -> None:
    """They cannot stand in the recipes, which must also work with any other --model.pretrained."""
    if config.data.get("chat_template") is not None:
        return
    for file in sorted((shipped_configs() / "models").glob("*.yaml")):
        settings = yaml.safe_load(file.read_bytes())
        if settings["model"]["pretrained"] != config.model.get("pretrained"):
            continue
        for option in _OPTIONS:
            if option in settings["data"] and config.data.get(option, "") is None:
                config.data[option] = settings["data"][option]
                logger.info("--data.%s is that of configs/models/%s.", option, file.name)
