"""Writes a model as a folder that plain transformers, or peft, can load."""

import copy
import shutil
from pathlib import Path
from typing import Any

import torch

from cings.layout.encoder import Encoder
from cings.models.language_model import LanguageModel
from cings.models.model_card import model_card
from cings.models.record import ExportRecord
from cings.storage import read_json, replacing, write_json, write_text


def export_model(
    model: LanguageModel,
    encoder: Encoder,
    training: dict[str, Any],
    folder: Path,
    dtype: str = "float32",
) -> None:
    """`dtype` applies to a full model. An adapter is small, and is stored as it was trained."""
    record = ExportRecord(encoder.layout, training)
    with replacing(folder) as draft:
        if model.is_adapter:
            model.network.save_pretrained(draft, save_embedding_layers=False)
            model.causal_lm.generation_config.save_pretrained(draft)
        else:
            _save_full_model(model, draft, dtype)
        _save_tokenizer(encoder, draft)
        record.write(draft)
        write_text(draft / "README.md", model_card(record, str(folder), model.is_adapter))
        # safetensors lets only the owner read its files, and a server may run as another user.
        for weights in draft.glob("*.safetensors"):
            shutil.copymode(draft / "README.md", weights)


def _save_full_model(model: LanguageModel, folder: Path, dtype: str) -> None:
    # Tied weights must still be one tensor after the cast, or both copies would be saved.
    state = model.network.state_dict(keep_vars=True)
    cast = {
        id(tensor): tensor.detach().to("cpu", getattr(torch, dtype))
        for tensor in state.values()
        if tensor.is_floating_point()
    }
    weights = {name: cast.get(id(tensor), tensor) for name, tensor in state.items()}
    model.network.save_pretrained(folder, state_dict=weights)
    config = folder / "config.json"
    write_json(config, read_json(config) | {"dtype": dtype})


def _save_tokenizer(encoder: Encoder, folder: Path) -> None:
    tokenizer = copy.deepcopy(encoder.tokenizer)
    tokenizer.chat_template = encoder.layout.chat_template
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    tokenizer.eos_token = encoder.end_of_turn
    tokenizer.save_pretrained(folder)
