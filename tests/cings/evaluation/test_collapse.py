import pytest

from cings.data.predictions import Prediction
from cings.evaluation.validation import Validation
from cings.runtime.distributed import Rank
from cings.scoring.scorer import Scorer

REFUSAL = "I don't know."


@pytest.mark.parametrize(
    ("answer", "where_missing", "warning"),
    [
        ("Ana [1]", REFUSAL, ""),
        (REFUSAL, REFUSAL, "refuses 4 of 4"),
        ("Ana", "Ana", "refuses only 0 of 4"),
        ("[1] [2] [3]", REFUSAL, "writes nothing but citations"),
    ],
)
def test_a_collapse_is_named(answer, where_missing, warning):
    validation = Validation(Scorer(), "cpu")
    validation.add_answers(4 * [Prediction("a", answer, ("Ana",))], "strict")
    validation.add_answers(4 * [Prediction("b", where_missing, answerable=False)], "strict")
    _, collapse = validation.outcome(Rank())
    assert collapse.startswith(warning) and bool(collapse) == bool(warning)
