"""A pretrained model, wherever it is kept. Only `load_network` touches its weights."""

from __future__ import annotations

import copy
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedTokenizerBase,
)

from cings.errors import CingsError
from cings.layout.chat_tokenizer import ChatTokenizer, reflection_ids
from cings.layout.input_spec import InputSpec, default_layout
from cings.layout.placement import Layout
from cings.models.lora import import_peft
from cings.models.record import FILE_NAME, ExportRecord
from cings.models.repository import PICKLE_ADVICE, Repository
from cings.models.vocabulary import make_room
from cings.runtime.storage import read_json


@dataclass(frozen=True)
class ModelSource(Repository):
    """A Hub id or a folder, holding a full model or a peft adapter."""

    @cached_property
    def adapter_config(self) -> dict[str, Any] | None:
        path = self.find("adapter_config.json")
        return read_json(path) if path else None

    @cached_property
    def base(self) -> ModelSource:
        """The model that an adapter is applied to; otherwise this one."""
        if self.adapter_config is None:
            return self
        name = str(self.adapter_config.get("base_model_name_or_path"))
        return ModelSource(name, self.trust_remote_code, self.allow_pickle)

    @cached_property
    def config(self) -> PreTrainedConfig:
        self.base.require_model()
        with self.base.loading("configuration"):
            config = AutoConfig.from_pretrained(
                self.base.location, trust_remote_code=self.trust_remote_code
            )
        if config.is_encoder_decoder:
            raise CingsError(f"{self.name} is an encoder-decoder; cings needs a causal model.")
        return config

    @property
    def takes_images(self) -> bool:
        return self.config.model_type == "llava"

    @property
    def window(self) -> int | None:
        """The most tokens that the model can see, if it states a limit."""
        window = getattr(self.config.get_text_config(), "max_position_embeddings", None)
        return window if window and window > 0 else None

    @cached_property
    def record(self) -> ExportRecord | None:
        path = self.find(FILE_NAME)
        return ExportRecord.read(path) if path else None

    @property
    def training(self) -> dict[str, Any]:
        """How it was trained, if it is one of our exports."""
        return self.record.training if self.record else {}

    @cached_property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        self.base.require_model()
        owner = self if self.find("tokenizer_config.json") else self.base
        owner_is_model = owner.adapter_config is None
        with owner.loading("tokenizer"):
            tokenizer = AutoTokenizer.from_pretrained(
                owner.location,
                trust_remote_code=self.trust_remote_code,
                **({} if owner_is_model else {"config": self.config}),
            )
        # Without its files, transformers builds a tokenizer that knows only special tokens.
        if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
            raise CingsError(f"{owner.name} has no tokenizer files.")
        return tokenizer

    @property
    def layout(self) -> Layout:
        return self.record.layout if self.record else default_layout(self.tokenizer)

    @property
    def image_tokens(self) -> int:
        if self.takes_images:
            raise CingsError(
                f"{self.name} is a vision-language model. Use one of the vlm_ configs."
            )
        return 0

    @property
    def settings(self) -> dict[str, Any]:
        """The options beside `name` that decide which model this is."""
        return {}

    @cached_property
    def input_spec(self) -> InputSpec:
        return InputSpec(
            self.name,
            image_tokens=self.image_tokens,
            tokenizer=self.tokenizer,
            layout=self.layout,
            is_learnt=bool(self.record),
            window=self.window,
            trust_remote_code=self.trust_remote_code,
        )

    def chat_tokenizer(self, layout: Layout | None = None) -> ChatTokenizer:
        return replace(self.input_spec, layout=layout or self.layout).chat_tokenizer

    @cached_property
    def eos_ids(self) -> list[int]:
        """The tokens with which the weights already know to stop."""
        path = self.base.find("generation_config.json")
        stored = read_json(path).get("eos_token_id") if path else None
        if stored is None:
            stored = getattr(self.config.get_text_config(), "eos_token_id", None)
        return [stored] if isinstance(stored, int) else list(stored or ())

    def stop_ids(self, chat_tokenizer: ChatTokenizer) -> list[int]:
        special_ids = chat_tokenizer.tokenizer.added_tokens_decoder
        known = [token for token in self.eos_ids if token in special_ids]
        return list(dict.fromkeys([chat_tokenizer.end_of_turn_id, *known]))

    def fetch_weights(self) -> None:
        if self.adapter_config is None:
            super().fetch_weights()
        else:
            self.base.fetch_weights()
            self.find("adapter_model.safetensors")

    def load_network(self, dtype: torch.dtype, train_adapter: bool = False) -> Any:
        """The transformers model, wrapped by peft if this is an adapter."""
        network = self.base.load_weights(AutoModelForCausalLM, dtype=dtype)
        if self.adapter_config is None:
            return network
        make_room(network, reflection_ids(self.tokenizer).values())
        with self._loading_adapter():
            return import_peft().PeftModel.from_pretrained(
                network,
                self.location,
                is_trainable=train_adapter,
                torch_device="cpu",  # or every rank would read it through the first GPU
            )

    def network_outline(self, dtype: torch.dtype) -> Any:
        """The causal language model on the meta device: its shapes, without any weights."""
        config = self.config.get_text_config() if self.takes_images else self.config
        with torch.device("meta"), torch.random.fork_rng(devices=[]), self.loading("architecture"):
            return AutoModelForCausalLM.from_config(
                copy.deepcopy(config), dtype=dtype, trust_remote_code=self.trust_remote_code
            )

    def add_adapter_to(self, network: Any, name: str) -> None:
        """Give a peft model this adapter beside its own, frozen and inactive."""
        with self._loading_adapter():
            network.load_adapter(self.location, adapter_name=name, torch_device="cpu")

    def _loading_adapter(self) -> AbstractContextManager[None]:
        if not (self.allow_pickle or self.find("adapter_model.safetensors")):
            raise CingsError(f"{self.name} has no adapter_model.safetensors. {PICKLE_ADVICE}")
        return self.loading("adapter")
