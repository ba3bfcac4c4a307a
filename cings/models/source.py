"""A pretrained model, wherever it is kept. Only `load_network` touches its weights."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedTokenizerBase,
)

from cings.errors import CingsError, abridged, first_line
from cings.hub import could_be_hub_id
from cings.layout.chat_template import plain_template
from cings.layout.encoder import Encoder
from cings.layout.placement import Layout
from cings.models.lora import import_peft
from cings.models.record import FILE_NAME, ExportRecord
from cings.storage import read_json

_PICKLE_ADVICE = "Weights in pickle files (.bin) are loaded only with the allow_pickle option."


@dataclass(frozen=True)
class ModelSource:
    """A Hub id or a folder, holding a full model or a peft adapter."""

    name: str
    trust_remote_code: bool = False
    allow_pickle: bool = False

    @property
    def location(self) -> str:
        """A name that means the same from any working directory."""
        folder = Path(self.name).expanduser()
        return str(folder.resolve()) if folder.is_dir() else self.name

    @cached_property
    def adapter_config(self) -> dict[str, Any] | None:
        path = self._find("adapter_config.json")
        return read_json(path) if path else None

    @cached_property
    def base(self) -> ModelSource:
        """The model that an adapter is applied to; otherwise this one."""
        if self.adapter_config is None:
            return self
        return replace(self, name=str(self.adapter_config.get("base_model_name_or_path")))

    @cached_property
    def config(self) -> PreTrainedConfig:
        self.base._config_file()
        with self.base._loading("configuration"):
            config = AutoConfig.from_pretrained(
                self.base.location, trust_remote_code=self.trust_remote_code
            )
        if config.is_encoder_decoder:
            raise CingsError(f"{self.name} is an encoder-decoder; cings needs a causal model.")
        return config

    @property
    def window(self) -> int | None:
        """The most tokens that the model can see, if it states a limit."""
        window = getattr(self.config.get_text_config(), "max_position_embeddings", None)
        return window if window and window > 0 else None

    @cached_property
    def record(self) -> ExportRecord | None:
        path = self._find(FILE_NAME)
        return ExportRecord.read(path) if path else None

    @cached_property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        owner = self if self._find("tokenizer_config.json") else self.base
        owner_is_model = self.config is not None and owner.adapter_config is None
        with owner._loading("tokenizer"):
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
    def own_template(self) -> str | None:
        return self.tokenizer.get_chat_template() if self.tokenizer.chat_template else None

    @property
    def layout(self) -> Layout:
        """The layout that an export records; for an outside model, the paper's."""
        if self.record:
            return self.record.layout
        return Layout(self.own_template or plain_template(self.tokenizer))

    @cached_property
    def eos_ids(self) -> list[int]:
        """The tokens with which the weights already know to stop."""
        path = self.base._find("generation_config.json")
        stored = read_json(path).get("eos_token_id") if path else None
        if stored is None:
            stored = getattr(self.config.get_text_config(), "eos_token_id", None)
        return [stored] if isinstance(stored, int) else list(stored or ())

    def stop_ids(self, encoder: Encoder) -> list[int]:
        special_ids = encoder.tokenizer.added_tokens_decoder
        known = [token for token in self.eos_ids if token in special_ids]
        return list(dict.fromkeys([encoder.end_of_turn_id, *known]))

    @property
    def fingerprint(self) -> str:
        """Changes when the weights are replaced. A Hub snapshot is named after its commit."""
        folder = self._config_file().parent
        if not Path(self.location).is_dir():
            return folder.name
        return file_stamp(*sorted(folder.glob("*.safetensors")), *sorted(folder.glob("*.bin")))

    def load_network(self, dtype: torch.dtype, train_adapter: bool = False) -> Any:
        """The transformers model, wrapped by peft if this is an adapter."""
        network = self.base._load_weights(dtype)
        if self.adapter_config is None:
            return network
        if not (self.allow_pickle or self._find("adapter_model.safetensors")):
            raise CingsError(f"{self.name} has no adapter_model.safetensors. {_PICKLE_ADVICE}")
        with self._loading("adapter"):
            return import_peft().PeftModel.from_pretrained(
                network, self.location, is_trainable=train_adapter
            )

    def _load_weights(self, dtype: torch.dtype) -> Any:
        safetensors = ("model.safetensors", "model.safetensors.index.json")
        with self._loading("weights"):
            if not (self.allow_pickle or any(map(self._find, safetensors))):
                raise CingsError(f"{self.name} has no model.safetensors. {_PICKLE_ADVICE}")
            loaded: Any = AutoModelForCausalLM.from_pretrained(
                self.location,
                dtype=dtype,
                trust_remote_code=self.trust_remote_code,
                output_loading_info=True,
            )
        network, report = loaded
        if missing := sorted(report["missing_keys"]):
            raise CingsError(f"{self.name} lacks weights that it needs: {abridged(missing)}.")
        return network

    def _config_file(self) -> Path:
        path = self._find("adapter_config.json") or self._find("config.json")
        if path:
            return path
        if (Path(self.location) / "export").is_dir():
            raise CingsError(f"{self.name} is a run folder. Its model is {self.name}/export.")
        if Path(self.location).is_dir():
            raise CingsError(f"{self.name} is not a model: it has no config.json.")
        raise CingsError(f"{self.name} is neither a folder nor a Hub model that can be reached.")

    def _find(self, file_name: str) -> Path | None:
        if Path(self.location).is_dir():
            path = Path(self.location) / file_name
            return path if path.is_file() else None
        if not could_be_hub_id(self.name):
            raise CingsError(f"There is no model folder {self.name}.")
        try:
            return Path(hf_hub_download(self.name, file_name))
        except EntryNotFoundError:
            return None
        except (OSError, ValueError) as error:
            raise CingsError(
                f"{self.name} is not a folder, and the Hub did not serve it: {first_line(error)} "
                "Check the name. A gated model needs HF_TOKEN in the environment."
            ) from error

    @contextmanager
    def _loading(self, part: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, SafetensorError) as error:
            cause = first_line(error)
            raise CingsError(f"Cannot load the {part} of {self.name}: {cause}") from error


def file_stamp(*paths: Path) -> str:
    """A digest of names, sizes and times, for files that are too large to hash on every run."""
    facts = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
