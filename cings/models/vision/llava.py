"""Converts between our three parts and `LlavaForConditionalGeneration`, copying no weights."""

import copy
from typing import Any

import torch
import transformers
from torch import nn
from transformers import AutoModelForCausalLM

from cings.models.vision.model import VisionLanguageModel
from cings.models.vision.projector import Projector


def split_llava(llava: Any) -> tuple[Any, Any, Projector]:
    """The causal language model, the tower's network and the projector."""
    parts = llava.model
    with torch.device("meta"):
        causal_lm = AutoModelForCausalLM.from_config(parts.language_model.config)
    causal_lm.config = parts.language_model.config
    setattr(causal_lm, causal_lm.base_model_prefix, parts.language_model)
    causal_lm.set_output_embeddings(llava.lm_head)
    activation = llava.config.projector_hidden_act
    projector = Projector.from_llava(parts.multi_modal_projector, activation)
    return causal_lm, parts.vision_tower, projector


def as_llava(model: VisionLanguageModel) -> Any:
    causal_lm = model.network
    if model.is_adapter:  # Added in bf16, much of an adapter would be rounded away.
        causal_lm = copy.deepcopy(model.network).float().merge_and_unload()
    head = causal_lm.get_output_embeddings()
    shares_table = head.weight is causal_lm.get_input_embeddings().weight
    is_tied = shares_table and hasattr(causal_lm.base_model, "embed_tokens")  # LLaVA ties no other.
    if shares_table and not is_tied:
        head = copy.deepcopy(head)

    spec = model.tower.spec
    config = transformers.LlavaConfig(
        text_config=causal_lm.config.to_dict() | {"tie_word_embeddings": is_tied},
        vision_config=spec.config.to_dict(),
        image_token_index=model.image_id,
        image_seq_length=spec.positions,
        projector_hidden_act=model.projector.activation_name,
        multimodal_projector_bias=isinstance(model.projector.linear_1.bias, nn.Parameter),
        vision_feature_layer=spec.layer,
        vision_feature_select_strategy="default" if spec.class_tokens else "full",
    )
    with torch.device("meta"):
        llava: Any = transformers.LlavaForConditionalGeneration(config)
    llava.model.language_model, llava.lm_head = causal_lm.base_model, head
    llava.model.vision_tower = model.tower.network
    model.projector.fill_llava(llava.model.multi_modal_projector)
    llava.generation_config = model.causal_lm.generation_config
    return llava
