"""Answer metrics, as torchmetrics. The names in `__all__` are public."""

from cings.scoring.metrics import AnswerAccuracy, ExactMatch, MemorisationRatio, TokenF1

__all__ = ["AnswerAccuracy", "ExactMatch", "MemorisationRatio", "TokenF1"]
