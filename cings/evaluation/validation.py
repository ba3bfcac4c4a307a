"""The figures of one validation, from any number of batches and ranks."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from cings.data.predictions import MatchRule, Prediction
from cings.runtime.distributed import Rank
from cings.scoring.questions import QUESTIONS
from cings.scoring.scorer import Scorer
from cings.scoring.sentences import citations_in, without_citations

_LOGGED = {one.key for one in QUESTIONS.measures} - {"memorisation_ratio"}
_LEAST_ROWS, _RARELY = 4, 0.1


class Validation:
    def __init__(self, scorer: Scorer, device: str) -> None:
        self._scorer, self._device = scorer, device
        self._totals: Counter[str] = Counter()
        self._rows: list[Prediction] = []

    def add_losses(self, token_losses: Tensor) -> None:
        self._totals.update({"loss": float(token_losses.sum()), "tokens": len(token_losses)})

    def add_answers(self, rows: Sequence[Prediction], rule: MatchRule) -> None:
        self._rows += (replace(row, rule=rule) for row in rows)

    def outcome(self, rank: Rank) -> tuple[dict[str, float], str]:
        """The figures, and how the model has collapsed, if it has. Every rank calls this.

        The loss is the mean over tokens, and the scores over rows.
        """
        for row in self._scorer.checked(self._rows, self._device):
            self._totals.update(QUESTIONS.count(row))
            self._totals.update(only_citations=_only_cites(row))
        totals = sum(rank.gather(self._totals), Counter[str]())
        found = QUESTIONS.figures_of(totals).items()
        scores = {k: float(value) for k, value in found if k in _LOGGED and math.isfinite(value)}
        return {"loss": totals["loss"] / max(1, totals["tokens"]), **scores}, _collapse(totals)


def _only_cites(row: Prediction) -> bool:
    said = without_citations(row.prediction)
    return bool(citations_in(row.prediction)) and not any(map(str.isalnum, said))


def _collapse(totals: Counter[str]) -> str:
    hopeless = totals["unanswerable"]
    answerable = totals["rows"] - hopeless
    if 2 * totals["only_citations"] > answerable >= _LEAST_ROWS:
        return (
            f"writes nothing but citations for {totals['only_citations']} held-out questions. "
            "Train on more rows, or without citations first."
        )
    if hopeless and 2 * totals["wrongly_refused"] > answerable >= _LEAST_ROWS:
        return (
            f"refuses {totals['wrongly_refused']} of {answerable} held-out questions that have an "
            "answer. Train on more rows, or lower the share of `missing`."
        )
    if hopeless >= _LEAST_ROWS and totals["rightly_refused"] < _RARELY * hopeless:
        return (
            f"refuses only {totals['rightly_refused']} of {hopeless} held-out questions that have "
            "no answer. Train on more rows, or raise the share of `missing`."
        )
    return ""
