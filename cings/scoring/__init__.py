"""How answers are scored. The names in `__all__` are public."""

from cings.judge.options import JudgeOptions
from cings.scoring.metric import Metric
from cings.scoring.torch_metrics import AnswerAccuracy, ExactMatch, MemorisationRatio, TokenF1

__all__ = ["AnswerAccuracy", "ExactMatch", "JudgeOptions", "MemorisationRatio", "Metric", "TokenF1"]
