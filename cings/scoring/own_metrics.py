"""The user's own metrics. Each row keeps its values, so that a report needs none of their code."""

from collections.abc import Sequence
from dataclasses import replace
from typing import SupportsFloat

from cings.data.predictions import Prediction
from cings.errors import CingsError
from cings.extensions import imported, short_name

_OURS = {"score", "accuracy", "exact_match", "f1", "d_f1", "answer_words", "original_accuracy"}
_OURS |= {"memorisation_ratio", "reader", "judge", "headline", "metric", "of"}


class OwnMetrics:
    """Each is a function from a row of `predictions.jsonl` to a share, or None to skip the row."""

    def __init__(self, names: Sequence[str]) -> None:
        keys = [short_name(name).lower() for name in names]
        for key in keys:
            if key in _OURS or key.split("_")[-1] == "rows" or keys.count(key) > 1:
                raise CingsError(f"The name {key!r} is taken. Give your metric another.")
        self._functions = dict(zip(keys, map(imported, names), strict=True))

    def measured(self, row: Prediction) -> Prediction:
        shares = dict(row.own_metrics)
        for key, function in self._functions.items():
            shares.pop(key, None)
            if (share := function(row.as_json())) is not None:
                shares[key] = _checked(share, key, row)
        return replace(row, own_metrics=shares)


def _checked(share: object, key: str, row: Prediction) -> float:
    if isinstance(share, SupportsFloat) and 0 <= float(share) <= 1:
        return float(share)
    raise CingsError(f"The metric {key} gave {share!r} for the row {row.id!r}, not 0 to 1 or None.")
