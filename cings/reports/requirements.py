"""Bounds on a run's figures, as `compare --require` takes them."""

import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass

from cings.errors import CingsError
from cings.reports.comparison import Comparison

_RELATIONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_FORM = re.compile(r"\s*(?:(.+)/)?(\w+)\s*([<>]=?)\s*(-?\d*\.?\d+)\s*%?\s*")


@dataclass(frozen=True)
class Requirement:
    dataset: str | None
    key: str
    relation: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        if not (found := _FORM.fullmatch(text)):
            raise CingsError(
                f"--require takes a bound in quotes, as in 'accuracy>=80' or "
                f"'faq/unsupported_rate<=5', not {text!r}."
            )
        return cls(found[1], found[2].lower(), found[3], float(found[4]))

    def failures(self, comparison: Comparison) -> Iterator[str]:
        """Of the last run, on the rows that were compared."""
        run = comparison.runs[-1]
        own = {
            one.name: one.scores[run.name] for one in comparison.datasets if run.name in one.scores
        }
        named = {name: scores for name, scores in own.items() if self.dataset in (None, name)}
        values = {name: scores[self.key] for name, scores in named.items() if self.key in scores}
        # An audit reports a refusal rate as undefined wherever its condition has no such question.
        numbers = {name: one for name, one in values.items() if isinstance(one, int | float)}
        wanted = f"{self.key}{self.relation}{self.bound:g}"
        if not numbers:
            where = self.dataset or "any dataset"
            yield f"{wanted}: {run.name} has no such figure on {where}. It has {', '.join(own)}."
        for name in run.unfinished:
            if self.dataset in (None, name):
                yield f"{name}: {wanted} cannot be checked, since the run has not finished it."
        for name, value in numbers.items():
            if not _RELATIONS[self.relation](value, self.bound):
                yield f"{name}: {self.key} is {value:.4g}, and {wanted} is required."
