"""Tells which kind of model a folder or Hub id holds."""

import logging

from cings.errors import CingsError
from cings.models.architecture import causal_class_name, is_multimodal
from cings.models.source import ModelSource
from cings.models.vision.pretrained import PretrainedVlmSource
from cings.models.vision.source import VlmSource

logger = logging.getLogger("cings")


def open_model(name: str, trust_remote_code: bool, allow_pickle: bool) -> ModelSource:
    return as_found(ModelSource(name, trust_remote_code, allow_pickle))


def as_found(source: ModelSource) -> ModelSource:
    """A language model or a VLM. One that we have trained on text alone stays a language model."""
    trust = source.name, source.trust_remote_code, source.allow_pickle
    if is_plain_llava(source):
        return VlmSource(*trust)
    is_for_text = source.record and not (source.layout.typed_template or source.takes_images)
    if is_for_text or not is_whole_vlm(source):
        return source
    whole = PretrainedVlmSource(*trust, quantization=source.quantization)
    try:
        whole.input_spec  # noqa: B018
    except CingsError as error:
        if not causal_class_name(source.config):
            raise
        logger.warning("%s It will take text alone.", error)
        return source
    return whole


def is_whole_vlm(source: ModelSource) -> bool:
    """Whether it is a whole VLM, and not an adapter for one's text part."""
    has_text_class = causal_class_name(source.config)
    is_of_text = source.adapter_config and has_text_class and not source.adapter.is_of_whole_vlm
    return is_multimodal(source.config) and not is_of_text


def is_plain_llava(source: ModelSource) -> bool:
    """Whether it divides into our tower, projector and language model, which run packed."""
    if not source.takes_images or source.adapter_config or source.bits:
        return False
    try:
        return bool(VlmSource(source.name, source.trust_remote_code, source.allow_pickle).spec)
    except CingsError:
        return False
