"""The language model within a network, which may also have a vision tower."""

from typing import Any

from transformers import PreTrainedConfig
from transformers.models.auto import modeling_auto


def is_multimodal(config: PreTrainedConfig) -> bool:
    is_known = config.model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    is_remote = "AutoModelForImageTextToText" in (getattr(config, "auto_map", None) or ())
    return (is_known or is_remote) and config.get_text_config() is not config


def causal_class_name(config: PreTrainedConfig) -> str | None:
    """What `AutoModelForCausalLM` gives: for a VLM the whole, its text part, or nothing."""
    return modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(config.model_type)


def is_causal_lm(network: Any) -> bool:
    config = network.config
    return not is_multimodal(config) or causal_class_name(config) == type(network).__name__


def text_decoder(network: Any) -> Any:
    """The embeddings, the blocks and the last norm."""
    return network.get_decoder() if is_multimodal(network.config) else network.base_model


def freeze_all_but_text(network: Any) -> Any:
    """DDP would wait for a tower's gradient on a rank whose rows have no image."""
    if is_multimodal(network.config):
        network.requires_grad_(False)
        for part in (text_decoder(network), network.get_output_embeddings()):
            part.requires_grad_()
    return network
