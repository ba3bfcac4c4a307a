"""The one way to load a model: text or vision, to answer or to train, in full or with LoRA."""

import copy
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import transformers

from cings.errors import CingsError, abridged
from cings.layout.chat_tokenizer import ChatTokenizer, reflection_ids
from cings.models.architecture import freeze_all_but_text, make_room
from cings.models.language_model import LanguageModel
from cings.models.lora import Lora, patch_lora_layers
from cings.models.quantization import quantize_meta_model
from cings.models.sharding import is_sharded
from cings.models.source import ModelSource
from cings.models.vision.llava import Projector, VisionLanguageModel, split_llava
from cings.models.vision.pretrained import PretrainedVlm, PretrainedVlmSource
from cings.models.vision.source import VlmSource
from cings.models.vision.tower import VisionTower, random_network
from cings.runtime.devices import HOST
from cings.runtime.distributed import gathered

logger = logging.getLogger("cings")

_Model = TypeVar("_Model", bound=torch.nn.Module)


@dataclass(frozen=True)
class TrainableSpec:
    """Which of the language model's weights train, by default all, and how.

    Our own projector always trains. Checkpoints of format version 2 and earlier count a tower
    as trained, though no text reaches it, and `counts_tower` gives the model that fits those.
    """

    lora: Lora | None = None
    freezes_language_model: bool = False
    dropout: bool = True
    dequantized: bool = False  # as weights must be to train, or to take in an adapter
    counts_tower: bool = False
    freezes_embeddings: bool = False

    def dtype(self, source: ModelSource, frozen: torch.dtype) -> torch.dtype:
        """Weights that train are in fp32, and so are frozen ones that an export would round."""
        is_frozen = self.lora or self.freezes_language_model
        is_exported = isinstance(source, VlmSource)
        is_stored_so = source.config.dtype == frozen and not source.adapter_config
        return frozen if is_frozen and (is_stored_so or not is_exported) else torch.float32


def load_model(
    source: ModelSource,
    chat_tokenizer: ChatTokenizer,
    dtype: torch.dtype,
    packed: bool = True,
    tuning: TrainableSpec | None = None,
    device: torch.device = HOST,
) -> LanguageModel:
    """`dtype` is for weights that do not train. Without `tuning`, the model only answers.

    It is built on the host, so that a seed draws the same new weights for any device. Only a
    quantised network goes straight to `device`, where quantising is far faster.
    """
    dtype = tuning.dtype(source, dtype) if tuning else dtype
    stop_ids = source.stop_ids(chat_tokenizer)
    with HOST:
        if isinstance(source, PretrainedVlmSource):
            network = _network(source, chat_tokenizer, dtype, tuning, device)
            packed = packed and source.is_packed
            return PretrainedVlm(network, source.images, stop_ids, packed).eval()
        if not isinstance(source, VlmSource):
            network = _network(source, chat_tokenizer, dtype, tuning, device)
            return LanguageModel(network, stop_ids, packed).eval()
        network, tower, projector = _vlm_parts(source, dtype)
        if tuning and tuning.lora:
            network = tuning.lora.attach(network, _untrained_tokens(source, chat_tokenizer))
        elif tuning and tuning.freezes_language_model:
            network.requires_grad_(False)
        elif tuning and tuning.freezes_embeddings:
            _freeze_embeddings(network, _untrained_tokens(source, chat_tokenizer))
    projector.to(torch.float32 if tuning else dtype)  # FSDP takes one type for what may train.
    return VisionLanguageModel(network, tower, projector, source.image_id, stop_ids, packed).eval()


def load_meta_model(
    source: ModelSource,
    dtype: torch.dtype,
    packed: bool = True,
    tuning: TrainableSpec | None = None,
) -> LanguageModel:
    """The same on the meta device, to plan memory with before any weights load."""
    network = source.meta_network(tuning.dtype(source, dtype) if tuning else dtype)
    packed = packed and source.is_packed
    width = network.get_input_embeddings().embedding_dim
    with torch.device("meta"), torch.random.fork_rng(devices=[]):
        if source.bits and (not tuning or tuning.lora):
            quantize_meta_model(network, source.bits)
        if tuning and tuning.lora:
            network = tuning.lora.attach(network, ())
        elif tuning and tuning.freezes_language_model:
            network.requires_grad_(False)
        elif tuning:
            freeze_all_but_text(network)
        if tuning and tuning.freezes_embeddings and not tuning.lora:
            _freeze_embeddings(network, ())
        if not isinstance(source, VlmSource):
            return LanguageModel(network, [0], packed)
        tower = VisionTower(random_network(copy.deepcopy(source.spec.config)), source.spec)
        projector = Projector.random(source.vision_summary["projector"], source.spec.width, width)
    return VisionLanguageModel(network, tower, projector, 0, [0], packed)


def _network(
    source: ModelSource,
    chat_tokenizer: ChatTokenizer,
    dtype: torch.dtype,
    tuning: TrainableSpec | None,
    device: torch.device,
) -> Any:
    if not tuning and _new_reflection_ids(source, chat_tokenizer):
        raise CingsError(f"{source.name} was not trained with Self-RAG's reflection tokens.")
    if not tuning:  # An adapter stays unmerged, since adding it to bf16 weights rounds much away.
        return source.load_network(dtype, device=device)
    if tuning.lora and source.adapter_config:
        _require_own_adapter(source, chat_tokenizer, tuning.lora)
        return patch_lora_layers(source.load_network(dtype, True, tuning.dequantized, device))
    network = _merged_network(source, dtype, tuning.dequantized or not tuning.lora, device)
    make_room(network, chat_tokenizer.reflection_ids.values())
    if tuning.lora:
        new_tokens = _untrained_tokens(source, chat_tokenizer)
        return tuning.lora.attach(network, new_tokens, tuning.counts_tower)
    network = network if tuning.counts_tower else freeze_all_but_text(network)
    if tuning.freezes_embeddings:
        _freeze_embeddings(network, _untrained_tokens(source, chat_tokenizer))
    return network


def _freeze_embeddings(network: Any, untrained_tokens: Sequence[int]) -> None:
    if not untrained_tokens:
        network.get_input_embeddings().requires_grad_(False)
        network.get_output_embeddings().requires_grad_(False)


def _require_own_adapter(source: ModelSource, chat_tokenizer: ChatTokenizer, lora: Lora) -> None:
    assert source.adapter_config
    rank, alpha, dropout = map(source.adapter_config.get, ("r", "lora_alpha", "lora_dropout"))
    if rank != lora.rank:
        raise CingsError(
            f"{source.name} is an adapter of rank {rank}. Train it further with that "
            "--model.lora_rank, or merge it first with `cings export`."
        )
    if _new_reflection_ids(source, chat_tokenizer):
        raise CingsError(
            f"{source.name} is an adapter, and cannot take Self-RAG's new tokens. "
            "Merge it first with `cings export`."
        )
    if (alpha, dropout) != (lora.alpha, lora.dropout) or lora.targets:
        own = f"its own layers, alpha {alpha} and dropout {dropout}"
        logger.warning("%s is an adapter, and keeps %s.", source.name, own)


def _vlm_parts(source: VlmSource, dtype: torch.dtype) -> tuple[Any, VisionTower, Projector]:
    """A LLaVA folder's three parts, or a language model with a new tower and a random projector."""
    if source.takes_images:
        llava = source.load_weights(transformers.LlavaForConditionalGeneration, dtype=dtype)
        network, tower, projector = split_llava(llava)
    else:
        # Loading draws random numbers. Backbones that are compared must get the same projector.
        with torch.random.fork_rng(devices=[]):
            tower, network = source.new_tower.load(), _merged_network(source, dtype)
            make_room(network, [source.image_id])
        width = network.get_input_embeddings().embedding_dim
        projector = Projector.random(source.projector or "linear", source.spec.width, width)
    return network, VisionTower(tower, source.spec), projector


def _merged_network(
    source: ModelSource, dtype: torch.dtype, dequantize: bool = True, device: torch.device = HOST
) -> Any:
    network = source.load_network(dtype, dequantize=dequantize, device=device)
    network = network.merge_and_unload() if source.adapter_config else network
    return network.requires_grad_() if dequantize else network


def _untrained_tokens(source: ModelSource, chat_tokenizer: ChatTokenizer) -> list[int]:
    """Tokens that must train: Self-RAG's, and the template's if the model cannot end its turn."""
    knows_template = chat_tokenizer.end_of_turn_id in source.eos_ids
    tokens = [] if knows_template else chat_tokenizer.template_token_ids
    if tokens := [*tokens, *_new_reflection_ids(source, chat_tokenizer)]:
        names = " ".join(chat_tokenizer.tokenizer.convert_ids_to_tokens(tokens))
        logger.info("These tokens are new to this model, so they train too: %s", names)
    return tokens


def _new_reflection_ids(source: ModelSource, chat_tokenizer: ChatTokenizer) -> list[int]:
    return [] if reflection_ids(source.tokenizer) else list(chat_tokenizer.reflection_ids.values())


@dataclass(frozen=True)
class LoadSpec:
    """Without `tuning` the model only answers, and `dtype` is for weights that do not train."""

    source: ModelSource
    chat_tokenizer: ChatTokenizer
    dtype: torch.dtype
    packed: bool
    tuning: TrainableSpec | None

    def gives_the_model_of(self, other: "LoadSpec") -> bool:
        return self._outcome == other._outcome

    def load(self, device: torch.device = HOST) -> LanguageModel:
        parts = self.source, self.chat_tokenizer
        model = load_model(*parts, self.dtype, self.packed, self.tuning, device)
        if self.tuning and not self.tuning.dropout:
            model.disable_dropout()
        return model

    @property
    def _outcome(self) -> tuple[object, ...]:
        dtype = self.tuning.dtype(self.source, self.dtype) if self.tuning else self.dtype
        tokens = self.source.stop_ids(self.chat_tokenizer), self.chat_tokenizer.reflection_ids
        return self.source, self.packed, self.tuning, dtype, tokens


def whole_copy(model: _Model, load: Callable[[], _Model], is_wanted: bool) -> _Model:
    """Gathers a sharded model into a copy on the host, if it is wanted. Every rank calls this."""
    if not is_sharded(model):
        return model
    copy = load() if is_wanted else model
    for name, weight in trained_weights(model).items():
        whole = gathered(weight)
        if is_wanted:
            copy.get_parameter(name).detach().copy_(whole)
    return copy


def trained_weights(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}


def require_same_shapes(stored: Mapping[str, Any], own: Mapping[str, Any], problem: str) -> None:
    first, second = ({(name, one[name].shape) for name in one} for one in (stored, own))
    if misfits := sorted({name for name, _ in first ^ second}):
        raise CingsError(f"{problem}: {abridged(misfits)}.")
