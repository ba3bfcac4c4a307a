"""LoRA through peft: new adapters, and stored ones, which load whole or are refused."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn

from cings.errors import CingsError, abridged, first_line, require_at_least
from cings.models.architecture import has_experts, is_causal_lm, is_multimodal, text_decoder
from cings.models.quantization import import_bitsandbytes
from cings.models.repository import PICKLE_ADVICE, Repository
from cings.runtime.devices import to_device
from cings.runtime.storage import read_json

_LEVELS = 2**16

_WEIGHTS = "adapter_model.safetensors"
# We run the layers within peft's model, and these work only through its own forward pass.
_OUTSIDE_THE_LAYERS = ("num_virtual_tokens", "alora_invocation_tokens", "xlora_depth", "n_tasks")


class FastCpuDropout(nn.Dropout):
    """Gets four decisions from each random number, so `p` is rounded down to a 65,536th."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p and input.is_cpu) or torch.compiler.is_compiling():
            return super().forward(input)
        draws = torch.empty(math.ceil(input.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
        levels = draws.view(torch.int16)[: input.numel()].view(input.shape)
        dropped = int(self.p * _LEVELS)
        kept = levels >= dropped - _LEVELS // 2
        return input * kept.view(torch.uint8) * (_LEVELS / (_LEVELS - dropped))


def import_peft() -> Any:
    """Only when it is needed, since that takes seconds."""
    import_bitsandbytes()
    import peft

    return peft


@dataclass(frozen=True)
class Lora:
    rank: int
    alpha: int
    dropout: float
    targets: Sequence[str] | None

    def __post_init__(self) -> None:
        require_at_least(0, "--model.lora_rank", self.rank)
        require_at_least(1, "--model.lora_alpha", self.alpha)
        if not 0 <= self.dropout < 1:
            raise CingsError(f"--model.lora_dropout must be in [0, 1), not {self.dropout}.")

    def attach(self, network: Any, untrained_tokens: Sequence[int], to_tower: bool = False) -> Any:
        """Freeze the network and add adapters. The rows of `untrained_tokens` are trained too."""
        peft, is_vlm = import_peft(), is_multimodal(network.config)
        config = peft.LoraConfig(
            # Without a task, peft records the network's class, and loads the adapter by that.
            task_type="CAUSAL_LM" if is_causal_lm(network) else None,
            r=self.rank,
            lora_alpha=self.alpha,
            lora_dropout=self.dropout,
            target_modules=list(self.targets) if self.targets else _linear_layers(network),
            exclude_modules=_all_but_text(network) if is_vlm and not to_tower else None,
            trainable_token_indices=_token_rows(network, list(untrained_tokens)),
        )
        try:
            return patch_lora_layers(peft.get_peft_model(network, config))
        except ValueError as error:
            cause = first_line(error)
            raise CingsError(f"Cannot add LoRA; set --model.lora_targets. {cause}") from error


def patch_lora_layers(network: Any) -> Any:
    """Spares the adapters two costs in training that change nothing."""
    for layer in list(network.modules()):
        if dropouts := getattr(layer, "lora_dropout", None):
            # Their input is narrower than they are only under autocast, which would undo the cast.
            layer.cast_input_dtype_enabled = False
            for name, dropout in dropouts.items():
                if isinstance(dropout, nn.Dropout):
                    dropouts[name] = FastCpuDropout(dropout.p).train(dropout.training)
    spare_token_tables(network)
    return network


def spare_token_tables(network: Any) -> None:
    """Applies trained token rows directly, where peft would copy the whole table in each pass."""
    for layer in network.modules():
        if hasattr(layer, "trainable_tokens_delta") and hasattr(layer, "base_layer"):
            layer.forward = partial(_with_trained_rows, layer)


def _with_trained_rows(layer: Any, inputs: Tensor) -> Tensor:
    table, output = layer.base_layer, layer.base_layer(inputs)
    is_off = layer.merged or layer.disable_adapters
    for name in set() if is_off else layer.token_indices.keys() & layer.active_adapters:
        tokens = to_device(torch.tensor(layer.token_indices[name]), inputs.device)
        rows = layer.trainable_tokens_delta[name].to(table.weight.dtype)
        if isinstance(table, nn.Embedding):
            is_trained, row = (inputs[..., None] == tokens).max(dim=-1)
            scale = torch.as_tensor(getattr(table, "embed_scale", 1)).to(rows.dtype)
            output = torch.where(is_trained[..., None], rows[row] * scale, output)
        else:
            bias = None if table.bias is None else table.bias[tokens]
            output = output.index_copy(-1, tokens, nn.functional.linear(inputs, rows, bias))
    return output


def _linear_layers(network: Any) -> str:
    """The linear layers to adapt. peft's `all-linear` would take stacked experts too."""
    if not has_experts(network):
        return "all-linear"
    kinds = {
        re.sub(r"\d+", r"\\d+", re.escape(name))
        for name, part in network.named_modules()
        if isinstance(part, nn.Linear) and part is not network.get_output_embeddings()
        if not type(part).__name__.endswith("Router")  # which gives more than a product
    }
    return "|".join(sorted(kinds))


def _all_but_text(network: Any) -> str:
    parts = (text_decoder(network), network.get_output_embeddings())
    names = (re.escape(name) for name, module in network.named_modules() if module in parts)
    return f"(?!{'|'.join(names)}).*"


def _token_rows(network: Any, tokens: list[int]) -> list[int] | dict[str, list[int]] | None:
    if not tokens:
        return None
    tables = (network.get_input_embeddings(), network.get_output_embeddings())
    if tables[0].weight is tables[1].weight:
        return tokens  # peft keeps the two tied
    return {name: tokens for name, module in network.named_modules() if module in tables}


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
        """Whether it was trained on a whole VLM, and not on its text part loaded alone."""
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
