"""A peft adapter, ours or another's. It is loaded whole, or refused."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from safetensors import safe_open

from cings.errors import CingsError, abridged, first_line
from cings.models.lora import import_peft, spare_token_tables
from cings.models.repository import PICKLE_ADVICE, Repository
from cings.runtime.storage import read_json

_WEIGHTS = "adapter_model.safetensors"
# We run the layers within peft's model, and these work only through its own forward pass.
_OUTSIDE_THE_LAYERS = ("num_virtual_tokens", "alora_invocation_tokens", "xlora_depth", "n_tasks")


@dataclass(frozen=True)
class Adapter(Repository):
    @cached_property
    def config(self) -> dict[str, Any] | None:
        path = self.find("adapter_config.json")
        return read_json(path) if path else None

    @property
    def base_name(self) -> str:
        config = self.config or {}
        if not config.get("base_model_name_or_path"):
            raise CingsError(f"The adapter_config.json of {self.name} names no base model.")
        if config.get("revision") not in (None, "main"):
            raise CingsError(
                f"{self.name} is for revision {config['revision']} of its base. Download that, and "
                "name its folder in adapter_config.json, with a revision of null."
            )
        if config.get("task_type") not in (None, "CAUSAL_LM"):
            raise CingsError(f"{self.name} is for {config['task_type']}, not for writing text.")
        if setting := next(filter(config.get, _OUTSIDE_THE_LAYERS), None):
            raise CingsError(
                f"{self.name} has {setting}, and cings runs only adapters that change layers "
                "alike for all tokens, as LoRA does."
            )
        return str(config["base_model_name_or_path"])

    @cached_property
    def is_of_whole_vlm(self) -> bool:
        """As opposed to a text part that was loaded alone."""
        if not (path := self.find(_WEIGHTS)):
            return False
        with self.loading("adapter"), safe_open(path, "pt") as weights:
            return any(".language_model." in name for name in weights.keys())  # noqa: SIM118

    def fetch_weights(self) -> None:
        self.find(_WEIGHTS)

    def around(self, network: Any, trains: bool) -> Any:
        # Without a device, every rank would read it through the first GPU.
        with self._loading():
            options = {"is_trainable": trains, "torch_device": "cpu"}
            adapted = import_peft().PeftModel.from_pretrained(network, self.location, **options)
        self.add_to(adapted, adapted.active_adapter, trains)  # Only this tells what did not fit.
        return adapted

    def add_to(self, adapted: Any, name: str, trains: bool = False) -> None:
        with self._loading():
            report = adapted.load_adapter(self.location, name, trains, torch_device="cpu")
        if misfits := sorted({*report.missing_keys, *report.unexpected_keys}):
            raise CingsError(
                f"The weights of {self.name} do not fit {self.base_name}: {abridged(misfits)}."
            )
        spare_token_tables(adapted)

    @contextmanager
    def _loading(self) -> Iterator[None]:
        if not (self.allow_pickle or self.find(_WEIGHTS)):
            raise CingsError(f"{self.name} has no {_WEIGHTS}. {PICKLE_ADVICE}")
        try:
            with self.loading("adapter"), warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*Found (missing|unexpected) adapter keys")
                yield
        except (RuntimeError, KeyError, TypeError) as error:
            cause = first_line(error)
            raise CingsError(f"{self.name} does not fit {self.base_name}: {cause}") from error
