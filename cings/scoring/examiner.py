"""Whatever reads answers before they are counted: a judge, a tagger, a model or the user's code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cings.data.images import LazyImage
from cings.data.predictions import Prediction
from cings.judge.client import Judge
from cings.scoring.options import ScoringOptions

Rows = Sequence[Prediction]
Images = Callable[[str], LazyImage]


@dataclass(frozen=True)
class Tools:
    """`image` finds one by its name, and `device` is where a model may run, by default a GPU."""

    options: ScoringOptions
    judge: Judge | None
    image: Images
    device: str | None = None


class Examiner:
    """It stores what it finds in the rows, so that a report needs neither it nor its models."""

    def check(self, rows: Rows, tools: Tools) -> None:
        """Fail now if `examined` would. The rows need no answers yet."""

    def examined(self, rows: Rows, tools: Tools) -> list[Prediction]:
        return list(rows)
