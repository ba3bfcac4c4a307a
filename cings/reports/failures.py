"""A run's failed answers: how many there are, whose fault they are, and the worst of them."""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cings.data.predictions import Prediction
from cings.reports.comparison import DatasetComparison
from cings.scoring.faults import certain_fault, symptom_of

_SHOWN, _SHOWN_OF_A_CONDITION = 50, 20


class Failure(NamedTuple):
    row: Prediction
    symptom: str
    fault: str


@dataclass
class Failures:
    """`estimated` counts the faults that a model has told, for lack of gold answers."""

    rows: int
    symptoms: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    estimated: int = 0
    worst: list[Failure] = field(default_factory=list)

    @classmethod
    def of(cls, dataset: DatasetComparison, run: str) -> "Failures":
        found = cls(dataset.rows)
        shown = _SHOWN_OF_A_CONDITION if dataset.condition else _SHOWN
        found.worst = heapq.nlargest(shown, found._counted(dataset, run), key=_severity)
        return found

    @property
    def count(self) -> int:
        return self.symptoms.total()

    def __str__(self) -> str:
        kinds = ", ".join(f"{count:,} {what}" for what, count in self.symptoms.most_common())
        failed = f"{self.count:,} of {self.rows:,} answers failed{f' ({kinds})' if kinds else ''}."
        if not self.faults:
            return failed
        opening = "By an estimate, retrieval" if self.estimated else "Retrieval"
        retrieval, model = self.faults["retrieval"], self.faults["model"]
        blame = f"{failed} {opening} is at fault in {retrieval:,}, and the model in {model:,}."
        untold = self.count - retrieval - model
        return f"{blame} For {untold:,} that is not known." if untold else blame

    def _counted(self, dataset: DatasetComparison, run: str) -> Iterator[Failure]:
        for row in dataset.answers[run]:
            if symptom := symptom_of(row):
                # An audit chooses its passages itself, so no retriever has a part in it.
                certain = "" if dataset.condition else certain_fault(row)
                self.symptoms[symptom] += 1
                self.faults.update(filter(None, [certain or row.fault]))
                self.estimated += bool(row.fault and not certain)
                yield Failure(row, symptom, certain or row.fault)


def _severity(failure: Failure) -> float:
    """Long spans that the checker is sure of come first."""
    spans = failure.row.support.spans if failure.row.support else ()
    return sum((one.end - one.start) * (1 - one.support) for one in spans)
