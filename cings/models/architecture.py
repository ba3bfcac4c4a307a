"""The parts in which transformers' architectures differ: text part, experts, cache, vocabulary."""

import sys
from collections.abc import Collection, Sequence
from inspect import signature
from typing import Any

import torch
from torch import Tensor, nn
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
    """Freezes a VLM's tower, whose gradient DDP would await on a rank that has no image."""
    if is_multimodal(network.config):
        network.requires_grad_(False)
        for part in (text_decoder(network), network.get_output_embeddings()):
            part.requires_grad_()
    return network


def has_experts(network: nn.Module) -> bool:
    return any(name.endswith(".experts") for name, _ in network.named_modules())


def has_router_loss(decoder: Any) -> bool:
    return has_experts(decoder) and _load_balancing(decoder) is not None


def router_losses(decoder: Any, logits: Sequence[Tensor], lengths: Sequence[int]) -> Tensor:
    """The architecture's own loss, for each row alone, from each layer's logits [T, experts].

    Over a whole micro-batch it would depend on how a step is divided.
    """
    loss, chosen = _load_balancing(decoder), decoder.config.num_experts_per_tok
    rows = zip(*(layer.split(list(lengths)) for layer in logits), strict=True)
    return torch.stack([loss(row, logits[0].shape[-1], chosen) for row in rows])


def _load_balancing(decoder: Any) -> Any:
    return getattr(sys.modules[type(decoder).__module__], "load_balancing_loss_func", None)


def cache_keyword(network: nn.Module) -> str:
    return "cache" if "cache" in signature(network.forward).parameters else "past_key_values"


@torch.no_grad()
def make_room(network: Any, tokens: Collection[int]) -> None:
    """One new row is the mean of the others, so that its token is never the likeliest untrained.

    Several are scattered about that mean, so that the model can tell them apart from the start.
    """
    needed = max(tokens, default=0) + 1
    rows = network.get_input_embeddings().weight.shape[0]
    if needed > rows:
        with torch.random.fork_rng(devices=[]):  # What it draws depends on the device.
            network.resize_token_embeddings(needed, mean_resizing=False)
        for table in (network.get_input_embeddings(), network.get_output_embeddings()):
            known, new = table.weight[:rows], table.weight[rows:]
            new[:] = known.mean(dim=0)
            if len(tokens) > 1:  # The seed is fixed, since every rank must get the same rows.
                noise = torch.randn(new.shape, generator=torch.Generator().manual_seed(0))
                new += known.std(dim=0) * noise.to(new.device)
