"""The optimizer and its learning-rate schedule."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from torch import nn
from torch.optim import AdamW, Optimizer, RMSprop

from cings.errors import CingsError, require_at_least

Schedule = Literal["epoch_decay", "constant", "linear", "cosine"]
OptimizerName = Literal["adamw", "rmsprop"]


@dataclass(frozen=True)
class Optimization:
    learning_rate: float
    weight_decay: float = 0.0
    schedule: Schedule = "constant"
    warmup_ratio: float = 0.0
    epoch_decay: float = 0.85
    optimizer: OptimizerName = "adamw"

    def __post_init__(self) -> None:
        for option in ("learning_rate", "weight_decay", "epoch_decay"):
            require_at_least(0, f"--model.{option}", getattr(self, option))
        if not 0 <= self.warmup_ratio < 1:
            raise CingsError(f"--model.warmup_ratio must be in [0, 1), not {self.warmup_ratio}.")

    def build(self, parameters: Iterable[nn.Parameter], fused: bool) -> Optimizer:
        trainable = [parameter for parameter in parameters if parameter.requires_grad]
        matrices = [parameter for parameter in trainable if parameter.ndim > 1]
        norms_and_biases = [parameter for parameter in trainable if parameter.ndim <= 1]
        groups = [
            {"params": matrices, "weight_decay": self.weight_decay},
            {"params": norms_and_biases, "weight_decay": 0.0},
        ]
        if self.optimizer == "rmsprop":
            return RMSprop(groups, lr=self.learning_rate)
        return AdamW(groups, lr=self.learning_rate, fused=fused)

    def rate_factor(self, step: int, steps_per_epoch: int, total_steps: int) -> float:
        """The share of the learning rate at optimizer step `step`, counted from 0."""
        warmup_steps = math.ceil(self.warmup_ratio * total_steps)
        if step < warmup_steps:
            return (step + 1) / warmup_steps
        progress = min(1.0, (step - warmup_steps) / max(1, total_steps - warmup_steps))
        match self.schedule:
            case "epoch_decay":
                return self.epoch_decay ** (step // steps_per_epoch)
            case "constant":
                return 1.0
            case "linear":
                return 1 - progress
            case "cosine":
                return (1 + math.cos(math.pi * progress)) / 2
