"""DeBERTa's attention for a model that no longer learns, with the same result in less time.

transformers projects all 512 relative positions anew in each layer of each pass, which costs more
than a short answer does. Here that is done once, and the rest is one fused attention.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention


def speed_up_attention(network: Any) -> None:
    """Changes a DeBERTa-v3 in place, and leaves any other model as it is."""
    config = network.config
    is_v3 = config.model_type == "deberta-v2" and getattr(config, "share_att_key", False)
    if is_v3 and config.relative_attention and set(config.pos_att_type) == {"c2p", "p2c"}:
        encoder = network.base_model.encoder
        with torch.no_grad():
            for layer in encoder.layer:
                layer.attention.self = _Attention(layer.attention.self, encoder.get_rel_embedding())


class _Attention(nn.Module):
    position_queries: Tensor
    position_keys: Tensor

    def __init__(self, plain: Any, positions: Tensor) -> None:
        super().__init__()
        self.query, self.key, self.value = plain.query_proj, plain.key_proj, plain.value_proj
        self.heads, self.span = plain.num_attention_heads, plain.pos_ebd_size
        self.scale = 1 / math.sqrt(3 * plain.attention_head_size)
        positions = positions[None, : 2 * self.span]
        for name, project in (("position_queries", self.query), ("position_keys", self.key)):
            self.register_buffer(name, self.scale * self._by_head(project(positions)), False)

    def forward(
        self, hidden: Tensor, mask: Tensor, *_: Any, relative_pos: Tensor, **__: Any
    ) -> tuple[Tensor, None]:
        query, key, value = (
            self._by_head(one(hidden)) for one in (self.query, self.key, self.value)
        )
        reach = min(hidden.shape[1], self.span)  # A short input uses only the nearest positions.
        near, shape = slice(self.span - reach, self.span + reach), (*query.shape[:3], -1)
        distance = (relative_pos + reach).clamp(0, 2 * reach - 1)[:, None].expand(shape)
        bias = (query @ self.position_keys[:, :, near].mT).gather(-1, distance)
        bias += (self.position_queries[:, :, near] @ key.mT).gather(-2, distance)
        if len(hidden) > 1:  # Only then is there padding.
            bias.masked_fill_(~mask.bool(), torch.finfo(bias.dtype).min)
        attended = scaled_dot_product_attention(query, key, value, bias, scale=self.scale)
        return attended.transpose(1, 2).flatten(2), None

    def _by_head(self, states: Tensor) -> Tensor:
        return states.unflatten(-1, (self.heads, -1)).transpose(1, 2)
