"""The rules by which rows are scored, by the name of the task that they carry."""

from collections import ChainMap
from collections.abc import Mapping, Sequence

from cings.data.predictions import Prediction
from cings.errors import CingsError
from cings.extensions import OfEachBenchmark
from cings.scoring.attention import Attention
from cings.scoring.questions import QUESTIONS
from cings.scoring.rules import Rules

VLM_RULES = OfEachBenchmark[Rules]("RULES")
RULES: Mapping[str, Rules] = ChainMap({"attention": Attention()}, VLM_RULES)  # type: ignore[arg-type]


def rules_of(rows: Sequence[Prediction]) -> Rules:
    names = sorted({row.task for row in rows})
    if len(names) > 1 or not set(names) <= {"", *RULES}:
        raise CingsError(f"Rows are scored by one of {', '.join(RULES)}, and these name {names}.")
    return RULES.get(names[0], QUESTIONS)
