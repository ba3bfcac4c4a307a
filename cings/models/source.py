"""A pretrained model, wherever it is kept. Only `load_network` touches its weights."""

from __future__ import annotations

import copy
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedTokenizerBase,
)

from cings.errors import CingsError
from cings.layout.chat_tokenizer import ChatTokenizer, reflection_ids
from cings.layout.input_spec import InputSpec, default_layout
from cings.layout.placement import Layout
from cings.models.architecture import causal_class_name, is_multimodal, make_room
from cings.models.attention import keep_soft_cap, obstacle_to_packing
from cings.models.lora import Adapter
from cings.models.quantization import (
    Quantization,
    compute_in,
    forget_quantized_layout,
    loading_options,
    quantized_bits,
    require_quantized,
)
from cings.models.record import FILE_NAME, ExportRecord
from cings.models.refusal_dial import DIAL_FILE, RefusalDial
from cings.models.repository import Repository
from cings.runtime.devices import HOST
from cings.runtime.storage import read_json

# Those of the packed architectures.
_DROPOUTS = ("attention_dropout", "hidden_dropout", "attn_pdrop", "embd_pdrop", "resid_pdrop")


@dataclass(frozen=True)
class ModelSource(Repository):
    """A Hub id or a folder, holding a full model or a peft adapter."""

    quantization: Quantization | None = field(default=None, kw_only=True)

    @cached_property
    def adapter(self) -> Adapter:
        return Adapter(self.name, self.trust_remote_code, self.allow_pickle)

    @property
    def adapter_config(self) -> dict[str, Any] | None:
        return self.adapter.config

    @cached_property
    def base(self) -> ModelSource:
        """The model that an adapter is applied to; otherwise this one."""
        if self.adapter_config is None:
            return self
        return ModelSource(self.adapter.base_name, self.trust_remote_code, self.allow_pickle)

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
    def is_packed(self) -> bool:
        return not obstacle_to_packing(self.config)

    @property
    def has_dropout(self) -> bool:
        settings = self.config.get_text_config().to_dict()
        return any(settings.get(name) for name in _DROPOUTS)

    @property
    def chosen_quantization(self) -> Quantization | None:
        """The user's choice, or else the quantisation that an adapter was trained on."""
        learnt = self.training.get("quantization") if self.adapter_config else None
        return self.quantization or learnt

    @property
    def bits(self) -> int | None:
        return quantized_bits(self.config, self.chosen_quantization, self.name)

    @property
    def window(self) -> int | None:
        """The most tokens that the model can see, if it states a limit."""
        window = getattr(self.config.get_text_config(), "max_position_embeddings", None)
        return window if window and window > 0 else None

    @cached_property
    def record(self) -> ExportRecord | None:
        path = self.find(FILE_NAME)
        return ExportRecord.read(path) if path else None

    @cached_property
    def dial(self) -> RefusalDial | None:
        path = self.find(DIAL_FILE) if self.record else None
        return RefusalDial.read(path) if path else None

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
        return (self.record and self.record.layout) or default_layout(self.tokenizer)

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
        return {"quantization": chosen} if (chosen := self.chosen_quantization) else {}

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
            self.adapter.fetch_weights()

    def load_network(
        self,
        dtype: torch.dtype,
        train_adapter: bool = False,
        dequantize: bool = False,
        device: torch.device = HOST,
    ) -> Any:
        """The transformers model, within peft's for an adapter. If quantised, it is on `device`."""
        options = loading_options(self.config, self.bits, device)
        network = self.base.load_weights(self._network_class, dtype=dtype, **options)
        if self.bits:
            require_quantized(network, self.name, self.bits)
        if self.bits and dequantize:
            network = network.dequantize(dtype)
        if options and not getattr(network, "is_quantized", False):
            forget_quantized_layout(network)
        keep_soft_cap(network)
        compute_in(network, dtype)
        if self.adapter_config is None:
            return network
        # As peft does, for an adapter that has brought tokens of its own.
        has_tokens = self.find("tokenizer_config.json") and not self.record
        own = [len(self.tokenizer) - 1] if has_tokens else reflection_ids(self.tokenizer).values()
        make_room(network, own)
        if self.dial and not train_adapter:
            self.dial.shift_head(network, self.dial.shift)
        return self.adapter.around(network, train_adapter)

    def meta_network(self, dtype: torch.dtype) -> Any:
        """The network on the meta device: its shapes, without any weights."""
        config = copy.deepcopy(self._network_config)
        with torch.device("meta"), torch.random.fork_rng(devices=[]), self.loading("architecture"):
            return self._network_class.from_config(
                config, dtype=dtype, trust_remote_code=self.trust_remote_code
            )

    def copy_files(self, names: Iterable[str], folder: Path) -> None:
        """Copies the named files from this model, or else from its base, where they exist."""
        for name in names:
            if not (folder / name).exists() and (path := self.find(name) or self.base.find(name)):
                shutil.copyfile(path, folder / name)

    @property
    def _network_config(self) -> PreTrainedConfig:
        return self.config

    @property
    def _network_class(self) -> Any:
        """The class that peft would load the model with, so that adapters fit both ways."""
        config = self._network_config
        is_whole = not causal_class_name(config) or self.adapter.is_of_whole_vlm
        is_vlm = is_multimodal(config) and is_whole
        return AutoModelForImageTextToText if is_vlm else AutoModelForCausalLM
