import math

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from torchmetrics.functional.text import squad

from cings import evaluate
from cings.scoring import AnswerAccuracy, ExactMatch, MemorisationRatio, TokenF1
from cings.scoring.matching import normalise

WORDS = ["the", "A", "an", "Ana", "ana,", "Bo's", "U.S.", "1901", "é", "-", "\n", "theatre"]
texts = st.lists(st.sampled_from(WORDS), max_size=6).map(" ".join)


def scores(prediction, answers):
    kinds = (AnswerAccuracy, ExactMatch, TokenF1)
    return [float(kind(rule="squad")([prediction], [answers])) for kind in kinds]


@pytest.mark.parametrize(
    ("prediction", "answers", "expected"),
    [
        ("The  U.S. army!", ["us army"], [100, 100, 100]),
        ("It was Ana Li", ["Bo", "Ana", "Ana Li"], [100, 0, 200 / 3]),
        ("Ana", ["Ana Li"], [0, 0, 200 / 3]),
        ("not", ["no"], [100, 0, 0]),  # The published metric ignores word boundaries.
        ("", ["Ana"], [0, 0, 0]),
        ("Banana", ["A"], [0, 0, 0]),  # "A" normalises to nothing, which must not match all.
        ("A.", ["A"], [100, 100, 100]),
        ("", ["*"], [0, 0, 0]),
        ("Ana", [" "], [0, 0, 0]),
    ],
)
def test_scores_worked_out_on_paper(prediction, answers, expected):
    assert scores(prediction, answers) == pytest.approx(expected)


@given(texts, st.lists(texts, min_size=1, max_size=3))
def test_exact_match_and_f1_are_squads(prediction, answers):
    assume(all(map(normalise, answers)))
    gold = {"id": "1", "answers": {"text": answers, "answer_start": [0] * len(answers)}}
    expected = squad({"id": "1", "prediction_text": prediction}, gold)
    _, exact_match, f1 = scores(prediction, answers)
    assert [exact_match, f1] == pytest.approx([float(expected[k]) for k in ("exact_match", "f1")])


@given(texts, texts)
def test_blanks_at_the_edges_change_nothing(prediction, answer):
    assert scores(f" {prediction}\n", [f"\n{answer}\u00a0"]) == scores(prediction, [answer])


def test_rows_weigh_alike_in_batches_of_any_size():
    accuracy = AnswerAccuracy()
    accuracy.update(["Ana"], [["Ana"]])
    accuracy.update(["Bo"] * 3, [["Ana"]] * 3)
    assert accuracy.compute() == 25 and accuracy(["not"], [["no"]]) == 0


def test_the_memorisation_ratio_counts_each_answer_that_is_given():
    said = ["Ana", "Bo", "Bo", "Ana or Bo", "Cy"]
    assert MemorisationRatio()(said, [["Bo"]] * 5, [["Ana"]] * 5) == 100 * 2 / (2 + 3)
    assert math.isnan(MemorisationRatio()(["Cy"], [["Bo"]], [["Ana"]]))


def test_the_memorisation_ratio_leaves_out_rows_without_a_conflict_as_test_does():
    rows = [
        {"question": "Who?", "answers": ["Bo"], "original_answers": ["Ana"]},
        {"question": "Who else?", "answers": ["Ana"]},
    ]
    scores = evaluate(lambda asked: ["Ana", "Ana"], rows).scores
    ratio = MemorisationRatio()(["Ana", "Ana"], [["Bo"], ["Ana"]], [["Ana"], []])
    assert ratio == scores["memorisation_ratio"] == 100
