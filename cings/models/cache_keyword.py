"""transformers has renamed the cache's argument, and a model ignores one that it does not know."""

from inspect import signature

from torch import nn


def cache_keyword(network: nn.Module) -> str:
    return "cache" if "cache" in signature(network.forward).parameters else "past_key_values"
