"""Writes a model as a folder that plain transformers, or peft, can load."""

import logging
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from cings.errors import CingsError
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.layout.serving_template import serving_template
from cings.models.architecture import is_multimodal
from cings.models.language_model import LanguageModel
from cings.models.loading import TrainableSpec, load_model
from cings.models.model_card import model_card
from cings.models.record import ExportRecord
from cings.models.refusal_dial import DIAL_FILE, NO_DIAL, RefusalDial
from cings.models.saving import exported_tokenizer, respell_tokenizer_config, save_network
from cings.models.source import ModelSource
from cings.models.vision.export import save_processor, save_vlm, vlm_card
from cings.models.vision.llava import VisionLanguageModel
from cings.models.vision.pretrained import PROCESSOR_FILES, PretrainedVlm
from cings.runtime.storage import write_text

logger = logging.getLogger("cings")

# GGUF's converter reads these, and transformers does not write them.
_VOCABULARIES = ("tokenizer.model", "tekken.json")


def export_model(
    model: LanguageModel,
    source: ModelSource,
    chat_tokenizer: ChatTokenizer,
    training: dict[str, Any],
    folder: Path,
    dtype: str = "float32",
    dial: RefusalDial | None = None,
) -> None:
    """`dtype` applies to a full model. An adapter is small, and is stored as it was trained.

    The `dial` goes into a full model's weights. An adapter's is applied when cings loads it.
    """
    record = ExportRecord(chat_tokenizer.layout, training)
    with record.writing(folder) as draft:
        if isinstance(model, VisionLanguageModel):
            save_vlm(model, chat_tokenizer, draft, dtype)
            card = vlm_card(record, str(folder), model)
        elif isinstance(model, PretrainedVlm):
            _save_weights(model, draft, dtype)
            save_processor(model.images.processor, chat_tokenizer, draft)
            card = vlm_card(record, str(folder), model)
        else:
            with dial.applied_to(model.network) if dial and not model.is_adapter else nullcontext():
                _save_weights(model, draft, dtype)
            tokenizer = exported_tokenizer(chat_tokenizer)
            tokenizer.chat_template = serving_template(chat_tokenizer)
            tokenizer.save_pretrained(draft)
            if is_multimodal(model.causal_lm.config):
                source.copy_files(PROCESSOR_FILES, draft)
            card = model_card(record, str(folder), model, dial)
        respell_tokenizer_config(draft)
        if dial:
            dial.write(draft)
            logger.info("%s", dial)
        source.copy_files(_VOCABULARIES, draft)
        write_text(draft / "README.md", card)


def convert_model(
    source: ModelSource, folder: Path, dtype: str, false_refusals: float | None = None
) -> None:
    """Export a model again, with any adapter merged into it."""
    if false_refusals is not None and not source.dial:
        raise CingsError(f"{source.name} has no {DIAL_FILE}. {NO_DIAL}")
    chat_tokenizer = source.chat_tokenizer()
    model = load_model(source, chat_tokenizer, torch.float32, packed=False, tuning=TrainableSpec())
    if dial := source.dial:
        dial.shift_head(model.network, -dial.shift)
        dial = dial if false_refusals is None else replace(dial, false_refusals=false_refusals)
    export_model(model, source, chat_tokenizer, source.training, folder, dtype, dial)


def _save_weights(model: LanguageModel, folder: Path, dtype: str) -> None:
    if model.is_adapter:
        model.network.save_pretrained(folder, save_embedding_layers=False)
        model.causal_lm.generation_config.save_pretrained(folder)
    else:
        save_network(model.network, folder, dtype)
