"""The figures of one validation, from any number of batches and ranks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from cings.data.predictions import MatchRule, Prediction
from cings.runtime.ranks import Rank
from cings.scoring.answers import ROW_SCORES
from cings.scoring.rules.questions import row_scores


class Validation:
    def __init__(self, rule: MatchRule) -> None:
        self._rule = rule
        self._totals: Counter[str] = Counter()

    def add_losses(self, token_losses: Tensor) -> None:
        self._totals.update({"loss": float(token_losses.sum()), "tokens": len(token_losses)})

    def add_answers(self, rows: Sequence[Prediction]) -> None:
        for row in rows:
            self._totals.update({**row_scores(replace(row, rule=self._rule)), "rows": 1})

    def figures(self, rank: Rank) -> dict[str, float]:
        """Every rank calls this. The loss is the mean over tokens, and the scores over rows."""
        totals = sum(rank.gather(self._totals), Counter[str]())
        scores = {key: 100 * totals[key] / totals["rows"] for key in ROW_SCORES}
        return {"loss": totals["loss"] / max(1, totals["tokens"]), **scores}
