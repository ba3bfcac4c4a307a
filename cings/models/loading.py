"""Builds a LanguageModel for training or for inference."""

import logging
from typing import Any

import torch

from cings.errors import CingsError
from cings.layout.chat_tokenizer import ChatTokenizer, reflection_ids
from cings.models.language_model import LanguageModel
from cings.models.lora import Lora, streamlined
from cings.models.source import ModelSource
from cings.models.vocabulary import make_room

logger = logging.getLogger("cings")


def load_for_inference(
    source: ModelSource, chat_tokenizer: ChatTokenizer, dtype: torch.dtype, packed: bool = True
) -> LanguageModel:
    if _new_reflection_ids(source, chat_tokenizer):
        raise CingsError(f"{source.name} was not trained with Self-RAG's reflection tokens.")
    # An adapter stays unmerged, since adding it to bf16 weights would round much of it away.
    return LanguageModel(source.load_network(dtype), source.stop_ids(chat_tokenizer), packed).eval()


def load_merged(
    source: ModelSource, chat_tokenizer: ChatTokenizer, packed: bool = True
) -> LanguageModel:
    """All weights in fp32 and trainable."""
    network = merged_network(source, torch.float32)
    make_room(network, chat_tokenizer.reflection_ids.values())
    return LanguageModel(network, source.stop_ids(chat_tokenizer), packed)


def merged_network(source: ModelSource, dtype: torch.dtype) -> Any:
    """The transformers model, with any adapter folded in."""
    network = source.load_network(dtype)
    return network.merge_and_unload().requires_grad_() if source.adapter_config else network


def load_with_adapter(
    source: ModelSource,
    chat_tokenizer: ChatTokenizer,
    lora: Lora,
    frozen_dtype: torch.dtype,
    packed: bool,
) -> LanguageModel:
    """A frozen model with a trainable adapter: the one that `source` holds, or a new one."""
    if source.adapter_config and source.adapter_config.get("r") != lora.rank:
        raise CingsError(
            f"{source.name} is an adapter of rank {source.adapter_config.get('r')}. Train it "
            "further with that --model.lora_rank, or merge it first with `cings export`."
        )
    if source.adapter_config and _new_reflection_ids(source, chat_tokenizer):
        raise CingsError(
            f"{source.name} is an adapter, and cannot take Self-RAG's new tokens. "
            "Merge it first with `cings export`."
        )
    network = source.load_network(frozen_dtype, train_adapter=True)
    if source.adapter_config:
        alpha, dropout = (source.adapter_config.get(f"lora_{key}") for key in ("alpha", "dropout"))
        if (alpha, dropout) != (lora.alpha, lora.dropout) or lora.targets:
            own = f"its own layers, alpha {alpha} and dropout {dropout}"
            logger.warning("%s is an adapter, and keeps %s.", source.name, own)
        network = streamlined(network)
    else:
        make_room(network, chat_tokenizer.reflection_ids.values())
        network = lora.attach(network, untrained_tokens(source, chat_tokenizer))
    return LanguageModel(network, source.stop_ids(chat_tokenizer), packed)


def untrained_tokens(source: ModelSource, chat_tokenizer: ChatTokenizer) -> list[int]:
    """A model that does not know the template's end of turn has not learnt its other tokens."""
    knows_template = chat_tokenizer.end_of_turn_id in source.eos_ids
    tokens = [] if knows_template else chat_tokenizer.template_token_ids
    if tokens := [*tokens, *_new_reflection_ids(source, chat_tokenizer)]:
        names = " ".join(chat_tokenizer.tokenizer.convert_ids_to_tokens(tokens))
        logger.info("These tokens are new to this model, so they train too: %s", names)
    return tokens


def _new_reflection_ids(source: ModelSource, chat_tokenizer: ChatTokenizer) -> list[int]:
    return [] if reflection_ids(source.tokenizer) else list(chat_tokenizer.reflection_ids.values())
