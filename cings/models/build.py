"""How a model is held in memory, so that a later stage loads it again only if that changes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from cings.errors import CingsError, abridged
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.models.language_model import LanguageModel
from cings.models.loading import Tuning, load_model
from cings.models.sharding import is_sharded
from cings.models.source import ModelSource
from cings.runtime.devices import HOST
from cings.runtime.shards import gathered

_Model = TypeVar("_Model", bound=torch.nn.Module)


@dataclass(frozen=True)
class Build:
    """Without `tuning` the model only answers, and `dtype` is for weights that do not train."""

    source: ModelSource
    chat_tokenizer: ChatTokenizer
    dtype: torch.dtype
    packed: bool
    tuning: Tuning | None

    def gives_the_model_of(self, other: "Build") -> bool:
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
    """Every rank calls this. One that wants it fills a copy on the host, weight by weight."""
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
