"""The figures of one validation, from any number of batches and ranks."""

import math
from collections import Counter
from collections.abc import Sequence

from torch import Tensor

from cings.data.predictions import Prediction
from cings.runtime.ranks import Rank
from cings.scoring.rules import QUESTIONS
from cings.scoring.scorer import Scorer

_LOGGED = {one.key for one in QUESTIONS.measures} - {"memorisation_ratio"}


class Validation:
    def __init__(self, scorer: Scorer, device: str) -> None:
        self._scorer, self._device = scorer, device
        self._totals: Counter[str] = Counter()
        self._rows: list[Prediction] = []

    def add_losses(self, token_losses: Tensor) -> None:
        self._totals.update({"loss": float(token_losses.sum()), "tokens": len(token_losses)})

    def add_answers(self, rows: Sequence[Prediction]) -> None:
        self._rows += rows

    def figures(self, rank: Rank) -> dict[str, float]:
        """Every rank calls this. The loss is the mean over tokens, and the scores over rows."""
        for row in self._scorer.checked(self._rows, self._device):
            self._totals.update(QUESTIONS.count(row))
        totals = sum(rank.gather(self._totals), Counter[str]())
        found = QUESTIONS.figures_of(totals).items()
        scores = {k: float(value) for k, value in found if k in _LOGGED and math.isfinite(value)}
        return {"loss": totals["loss"] / max(1, totals["tokens"]), **scores}
