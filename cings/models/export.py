"""Writes a model as a folder that plain transformers, or peft, can load."""

import copy
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedTokenizerBase

from cings.layout.chat_tokenizer import ChatTokenizer
from cings.models.language_model import LanguageModel
from cings.models.model_card import model_card
from cings.models.record import ExportRecord
from cings.runtime.storage import read_json, replacing, write_json, write_text


def export_model(
    model: LanguageModel,
    chat_tokenizer: ChatTokenizer,
    training: dict[str, Any],
    folder: Path,
    dtype: str = "float32",
) -> None:
    """`dtype` applies to a full model. An adapter is small, and is stored as it was trained."""
    record = ExportRecord(chat_tokenizer.layout, training)
    with exporting(folder, record, model_card(record, str(folder), model.is_adapter)) as draft:
        if model.is_adapter:
            model.network.save_pretrained(draft, save_embedding_layers=False)
            model.causal_lm.generation_config.save_pretrained(draft)
        else:
            save_network(model.network, draft, dtype)
        exported_tokenizer(chat_tokenizer).save_pretrained(draft)


@contextmanager
def exporting(folder: Path, record: ExportRecord, card: str) -> Iterator[Path]:
    """Yield a folder for the weights and the tokenizer, which becomes the export on success."""
    with replacing(folder) as draft:
        yield draft
        record.write(draft)
        write_text(draft / "README.md", card)
        # safetensors lets only the owner read its files, and a server may run as another user.
        for weights in draft.glob("*.safetensors"):
            shutil.copymode(draft / "README.md", weights)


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
