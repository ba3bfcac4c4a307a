"""The figures of one validation, from any number of batches and ranks."""

from collections import Counter
from collections.abc import Sequence

from torch import Tensor

from cings.data.predictions import Prediction
from cings.runtime.ranks import Rank
from cings.scoring.answers import ROW_SCORES


class Validation:
    def __init__(self) -> None:
        self._totals: Counter[str] = Counter()

    def add_losses(self, token_losses: Tensor) -> None:
        self._totals.update({"loss": float(token_losses.sum()), "tokens": len(token_losses)})

    def add_answers(self, rows: Sequence[Prediction]) -> None:
        for row in rows:
            shares = {key: score(row.prediction, row.answers) for key, score in ROW_SCORES.items()}
            self._totals.update({**shares, "rows": 1})

    def figures(self, rank: Rank) -> dict[str, float]:
        """Every rank calls this. The loss is the mean over tokens, and the scores over rows."""
        totals = sum(rank.gather(self._totals), Counter[str]())
        scores = {key: 100 * totals[key] / totals["rows"] for key in ROW_SCORES}
        return {"loss": totals["loss"] / max(1, totals["tokens"]), **scores}
