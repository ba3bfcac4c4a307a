"""The user's choice of how to answer: a decoder by name, its options, and perhaps routing."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from inspect import isabstract
from math import isfinite
from typing import Any

from cings.batches.packing import Prompt
from cings.data.predictions import Prediction
from cings.decoding.contrastive import AdaCad, Cad
from cings.decoding.corg import Corg
from cings.decoding.decoder import Decoder, Greedy
from cings.decoding.generator import Generator
from cings.decoding.routing import Routing
from cings.decoding.self_rag import SelfRag
from cings.errors import CingsError
from cings.extensions import OWN_CODE, code_digest, imported, is_own
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.models.language_model import LanguageModel
from cings.models.source import ModelSource

DECODERS: dict[str, type[Decoder]] = {
    "greedy": Greedy,
    "cad": Cad,
    "adacad": AdaCad,
    "corg": Corg,
    "self_rag": SelfRag,
}


class Decoding:
    def __init__(
        self,
        source: ModelSource,
        name: str,
        options: Mapping[str, float] | None,
        no_context_adapter: str | None,
    ) -> None:
        self._name = name
        self._decoder = _decoder(name, options or {})
        self._routing = None
        if no_context_adapter:
            self._routing = Routing(source, replace(source, name=no_context_adapter))

    @property
    def is_plain(self) -> bool:
        return self._name == "greedy" and not self.routes

    @property
    def routes(self) -> bool:
        return self._routing is not None

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "decoder": self._name,
            "decoder_options": asdict(self._decoder) or None,
            "decoder_code": code_digest(type(self._decoder)) if is_own(self._name) else None,
            "no_context_adapter": self._routing and self._routing.no_context.fingerprint,
        }

    def check(self, chat_tokenizer: ChatTokenizer) -> None:
        """Call this before the weights load, and `prepare` after."""
        self._decoder.check(chat_tokenizer)
        if self._routing:
            self._routing.check()

    def prepare(self, model: LanguageModel) -> None:
        if self._routing:
            self._routing.attach(model)

    def __call__(self, generator: Generator, prompts: Sequence[Prompt]) -> list[Prediction]:
        if self._routing:
            return self._routing(self._decoder, generator, prompts)
        return self._decoder(generator, prompts)


def _decoder(name: str, options: Mapping[str, float]) -> Decoder:
    kind = imported(name) if is_own(name) else DECODERS.get(name)
    if kind is None:
        raise CingsError(
            f"The decoder must be one of {', '.join(DECODERS)}, {OWN_CODE}, not {name!r}."
        )
    if not (isinstance(kind, type) and issubclass(kind, Decoder)) or isabstract(kind):
        raise CingsError(f"{name} must be a cings.decoding.Decoder that has `__call__`.")
    known = [option.name for option in fields(kind)]
    for option, value in options.items():
        if option not in known:
            raise CingsError(
                f"The {name} decoder has no option {option!r}. It has {', '.join(known) or 'none'}."
            )
        if not (isinstance(value, int | float) and isfinite(value)):
            raise CingsError(f"The {name} decoder's {option} must be a number, not {value!r}.")
    return kind(**options)
