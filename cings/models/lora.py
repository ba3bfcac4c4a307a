"""LoRA, through peft."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from cings.errors import CingsError, first_line, require_at_least
from cings.models.dropout import ThriftyDropout
from cings.models.experts import has_experts
from cings.models.quantization import import_bitsandbytes
from cings.models.text_part import is_causal_lm, is_multimodal, text_decoder
from cings.runtime.devices import to_device


def import_peft() -> Any:
    import_bitsandbytes()
    try:
        import peft
    except ModuleNotFoundError as error:
        raise CingsError("LoRA needs peft, from the `lora` extra: pip install peft") from error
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
            return streamlined(peft.get_peft_model(network, config))
        except ValueError as error:
            cause = first_line(error)
            raise CingsError(f"Cannot add LoRA; set --model.lora_targets. {cause}") from error


def streamlined(network: Any) -> Any:
    """Spares the adapters two costs in training that change nothing."""
    for layer in list(network.modules()):
        if dropouts := getattr(layer, "lora_dropout", None):
            # Their input is narrower than they are only under autocast, which would undo the cast.
            layer.cast_input_dtype_enabled = False
            for name, dropout in dropouts.items():
                if isinstance(dropout, nn.Dropout):
                    dropouts[name] = ThriftyDropout(dropout.p).train(dropout.training)
    spare_token_tables(network)
    return network


def spare_token_tables(network: Any) -> None:
    """In every pass, peft would copy a whole table to put its few trained rows in."""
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
    """To peft, `all-linear` also means stacked experts, whose adapters can have no dropout."""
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
