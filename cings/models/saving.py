"""Saves a network and its tokenizer as transformers expects them."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedTokenizerBase

from cings.layout.chat_tokenizer import ChatTokenizer
from cings.runtime.storage import read_json, write_json


def save_network(
    network: Any, folder: Path, dtype: str, rename: Callable[[str], str] = str
) -> None:
    # Tied weights must still be one tensor after the cast, or both copies would be saved.
    state = network.state_dict(keep_vars=True)
    cast = {
        id(tensor): tensor.detach().to("cpu", getattr(torch, dtype))
        for tensor in state.values()
        if tensor.is_floating_point()
    }
    weights = {rename(name): cast.get(id(tensor), tensor) for name, tensor in state.items()}
    network.save_pretrained(folder, state_dict=weights)
    config = read_json(folder / "config.json")
    for part in (
        config,
        *(config[name] for name in network.config.sub_configs if config.get(name)),
    ):
        part["dtype"] = dtype
    write_json(folder / "config.json", config)


def exported_tokenizer(chat_tokenizer: ChatTokenizer) -> PreTrainedTokenizerBase:
    tokenizer = copy.deepcopy(chat_tokenizer.tokenizer)
    tokenizer.chat_template = chat_tokenizer.layout.chat_template
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    if not chat_tokenizer.layout.captions:  # A line break must not become a special token.
        tokenizer.eos_token = chat_tokenizer.end_of_turn
    return tokenizer


def respell_tokenizer_config(folder: Path) -> None:
    """With the names that transformers 4 knows too, since llama.cpp's converter pins that."""
    config = read_json(path := folder / "tokenizer_config.json")
    if isinstance(config.get("extra_special_tokens"), list):
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
    if config.get("tokenizer_class") == "TokenizersBackend":
        config["tokenizer_class"] = "PreTrainedTokenizerFast"
    write_json(path, config)
