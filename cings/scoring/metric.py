"""The user's own metrics, which give each row a share from 0 to 1."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from inspect import isabstract
from typing import Any, SupportsFloat, TypeVar

from cings.data.predictions import Prediction
from cings.errors import CingsError
from cings.extensions import imported, short_name
from cings.judge.client import Question
from cings.scoring.rules import Annotator, Rows, ScoringContext

_Verdict = TypeVar("_Verdict")
Row = dict[str, Any]  # of `predictions.jsonl`

_OURS = {"score", "accuracy", "exact_match", "f1", "d_f1", "answer_words", "original_accuracy"}
_OURS |= {"memorisation_ratio", "reader", "judge", "headline", "metric", "of", "rule"}
_OURS |= {"refusal_rate", "correct_refusals", "false_refusals", "stale"}
_OURS |= {"checker", "audit", "prompt_tokens", "completion_tokens"}


class Metric(Annotator, ABC):
    """Gets `batch_size` rows at a time. It is made once, so it can hold a model."""

    batch_size = 32
    needs_judge = False
    name = ""  # by default the class's, in lower case

    @abstractmethod
    def __call__(self, rows: list[Row]) -> Iterable[SupportsFloat | None]:
        """A share for each row, or None where the metric does not apply."""

    def ask_judge(
        self,
        instructions: str,
        materials: Iterable[Mapping[str, Any]],
        parse: Callable[[str], _Verdict | None],
    ) -> list[_Verdict | None]:
        """Shows the judge each material as JSON. A reply that parses to None is asked for again."""
        if not self._tools.judge:
            raise self._no_judge()
        return self._tools.judge.ask([Question(one, instructions, parse) for one in materials])

    def check(self, rows: Rows, tools: ScoringContext) -> None:
        if self.needs_judge and not tools.judge:
            raise self._no_judge()

    def annotate(self, rows: Rows, tools: ScoringContext) -> list[Prediction]:
        self._tools, measured = tools, list[Prediction]()
        for start in range(0, len(rows), self.batch_size):
            batch = rows[start : start + self.batch_size]
            shares = list(self([row.as_json() for row in batch]))
            if len(shares) != len(batch):
                raise CingsError(f"{self.name} gave {len(shares)} values for {len(batch)} rows.")
            measured += map(self._with_share, batch, shares)
        return measured

    def _with_share(self, row: Prediction, share: object) -> Prediction:
        others = {name: value for name, value in row.own_metrics.items() if name != self.name}
        if share is None:
            return replace(row, own_metrics=others)
        if isinstance(share, SupportsFloat) and 0 <= float(share) <= 1:
            return replace(row, own_metrics=others | {self.name: float(share)})
        raise CingsError(
            f"The metric {self.name} gave {share!r} for the row {row.id!r}, not 0 to 1 or None."
        )

    def _no_judge(self) -> CingsError:
        return CingsError(f"The metric {self.name} needs a judge. Name one with --judge.model.")


class _RowByRow(Metric):
    def __init__(self, function: Callable[[Row], Any]) -> None:
        self._function = function

    def __call__(self, rows: list[Row]) -> Iterable[Any]:
        return map(self._function, rows)


# A Metric, its class, a function of one row, or the name of either of those as FILE.py:NAME.
MetricLike = Metric | type[Metric] | Callable[[Row], Any] | str


def as_metrics(given: Sequence[MetricLike]) -> list[Metric]:
    metrics = list(map(_as_metric, given))
    names = [metric.name for metric in metrics]
    for name in names:
        if name in _OURS or name.split("_")[-1] == "rows" or names.count(name) > 1:
            raise CingsError(f"The name {name!r} is taken. Give your metric another.")
    return metrics


def _as_metric(given: Any) -> Metric:
    found = imported(given) if isinstance(given, str) else given
    name = given if isinstance(given, str) else getattr(found, "__name__", type(found).__name__)
    if isinstance(found, type) and issubclass(found, Metric):
        if isabstract(found):
            raise CingsError(f"The metric {name} must have `__call__`.")
        found = found()
    metric = found if isinstance(found, Metric) else _RowByRow(found)
    metric.name = metric.name or short_name(name).lower()
    return metric
