"""How answers are scored. The names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING

from cings.judge.options import JudgeOptions
from cings.scoring.metric import Metric

if TYPE_CHECKING:
    from cings.scoring.torch_metrics import (
        AnswerAccuracy,
        ExactMatch,
        MemorisationRatio,
        TokenF1,
        UnsupportedRate,
    )

__all__ = [
    "AnswerAccuracy",
    "ExactMatch",
    "JudgeOptions",
    "MemorisationRatio",
    "Metric",
    "TokenF1",
    "UnsupportedRate",
]


def __getattr__(name: str) -> object:
    """Importing torchmetrics takes seconds, which `score` and `compare` must not wait for."""
    if name not in __all__:
        raise AttributeError(f"module 'cings.scoring' has no attribute {name!r}")
    return getattr(import_module("cings.scoring.torch_metrics"), name)
