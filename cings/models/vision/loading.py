"""Builds a VisionLanguageModel for training or for inference."""

import copy

import torch
import transformers

from cings.layout.chat_tokenizer import ChatTokenizer
from cings.models.loading import merged_network, untrained_tokens
from cings.models.lora import Lora
from cings.models.outline import outline_of
from cings.models.vision.llava import split_llava
from cings.models.vision.model import VisionLanguageModel
from cings.models.vision.projector import Projector
from cings.models.vision.source import VlmSource
from cings.models.vision.tower import VisionTower, random_network
from cings.models.vocabulary import make_room


def load_vlm(
    source: VlmSource,
    chat_tokenizer: ChatTokenizer,
    dtype: torch.dtype,
    packed: bool = True,
    lora: Lora | None = None,
) -> VisionLanguageModel:
    """A LLaVA folder's three parts, or a language model with a new tower and a random projector."""
    if source.takes_images:
        llava = source.load_weights(transformers.LlavaForConditionalGeneration, dtype=dtype)
        network, tower, projector = split_llava(llava)
    else:
        # Loading draws random numbers. Backbones that are compared must get the same projector.
        with torch.random.fork_rng(devices=[]):
            tower, network = source.new_tower.load(), merged_network(source, dtype)
            make_room(network, [source.image_id])
        width = network.get_input_embeddings().embedding_dim
        projector = Projector.random(source.projector or "linear", source.spec.width, width)
    if lora:
        network = lora.attach(network, untrained_tokens(source, chat_tokenizer))
    return VisionLanguageModel(
        network,
        VisionTower(tower, source.spec),
        projector.float(),
        source.image_id,
        source.stop_ids(chat_tokenizer),
        packed,
    ).eval()


def vlm_outline(
    source: VlmSource, dtype: torch.dtype, packed: bool, lora: Lora | None
) -> VisionLanguageModel:
    """The same on the meta device."""
    text = outline_of(source, dtype, packed, lora)
    width = text.causal_lm.get_input_embeddings().embedding_dim
    with torch.device("meta"):
        tower = VisionTower(random_network(copy.deepcopy(source.spec.config)), source.spec)
        projector = Projector.random(source.vision_summary["projector"], source.spec.width, width)
    return VisionLanguageModel(text.network, tower, projector, 0, text.stop_ids, text.packed)


def lossless_dtype(source: VlmSource, wanted: torch.dtype) -> torch.dtype:
    """For weights that are frozen but then exported, and so must not be rounded on the way."""
    is_stored_so = source.config.dtype == wanted and not source.adapter_config
    return wanted if is_stored_so else torch.float32
