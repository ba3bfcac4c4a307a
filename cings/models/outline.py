"""A model on the meta device: the shapes of its weights, to plan with before they load."""

import copy
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from cings.models.attention import obstacle_to_packing
from cings.models.language_model import LanguageModel
from cings.models.lora import Lora
from cings.models.source import ModelSource


def outline_of(
    source: ModelSource, dtype: torch.dtype, packed: bool, lora: Lora | None = None
) -> LanguageModel:
    network = network_outline(source, dtype, lora)
    return LanguageModel(network, [0], packed and not obstacle_to_packing(network.config))


def network_outline(source: ModelSource, dtype: torch.dtype, lora: Lora | None = None) -> Any:
    config = source.config.get_text_config() if source.takes_images else source.config
    with torch.device("meta"), torch.random.fork_rng(devices=[]), source.loading("architecture"):
        network = AutoModelForCausalLM.from_config(
            copy.deepcopy(config), dtype=dtype, trust_remote_code=source.trust_remote_code
        )
        return lora.attach(network, ()) if lora else network
