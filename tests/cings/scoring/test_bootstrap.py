"""The bootstrap over distinct rows, against drawing the rows one by one."""

import numpy as np
import pytest

from cings.data.predictions import Prediction
from cings.scoring.questions import QUESTIONS
from cings.scoring.scores import Difference, difference_of, resampled_means


def mean_difference(baseline, other):
    changes = 100 * (other - baseline)
    return difference_of(changes.mean(), resampled_means(changes[:, None], seed=0))


def share_difference(*runs):
    """Each row says whether it gives the original answer, and the substituted one."""
    answers = (
        [
            Prediction(str(n), "x " * int(old) + "y" * int(new), ("y",), ("x",))
            for n, (old, new) in enumerate(run)
        ]
        for run in runs
    )
    return QUESTIONS.differences(*answers)["memorisation_ratio"]


def plain_interval(statistic, baseline, other):
    draws = np.random.default_rng(1).integers(len(baseline), size=(10_000, len(baseline)))
    differences = 100 * (statistic(other[draws]) - statistic(baseline[draws]))
    return pytest.approx(np.percentile(differences, [2.5, 97.5]), abs=0.6)  # resampling noise


@pytest.mark.parametrize("levels", [2, 7, 10_000])
def test_the_interval_of_a_mean(levels):
    random = np.random.default_rng(0)
    baseline = random.integers(levels, size=300) / (levels - 1)
    other = np.where(random.random(300) < 0.3, 1.0, baseline)
    found = mean_difference(baseline, other)
    assert found.difference == pytest.approx(100 * (other.mean() - baseline.mean()))
    assert [found.low, found.high] == plain_interval(lambda rows: rows.mean(1), baseline, other)


def test_the_interval_of_a_share():
    def share(rows):
        return rows[..., 0].sum(-1) / rows.sum((-2, -1))

    random = np.random.default_rng(0)
    baseline, other = (1.0 * (random.random((300, 2)) < odds) for odds in ([0.5, 0.3], [0.2, 0.6]))
    found = share_difference(baseline, other)
    assert found.difference == pytest.approx(100 * (share(other) - share(baseline)))
    assert [found.low, found.high] == plain_interval(share, baseline, other)


def test_pairing_removes_the_spread_that_the_runs_share():
    scores = np.arange(100) % 2.0
    assert mean_difference(scores, scores) == Difference(0, 0, 0)
    assert not mean_difference(scores, scores).excludes_zero


def test_a_share_of_nothing_has_no_difference():
    assert share_difference(np.zeros((5, 2)), np.ones((5, 2))) is None


def test_about_95_percent_of_intervals_hold_the_truth():
    random = np.random.default_rng(0)
    trials = (1.0 * (random.random((2, 200)) < [[0.4], [0.5]]) for _ in range(200))
    found = [mean_difference(*trial) for trial in trials]
    assert 0.91 <= np.mean([one.low <= 10 <= one.high for one in found]) <= 0.99


def width(rows, copies, **about):
    """Of the intervals of a run that is right on every other row, each asked `copies` times."""

    def run(said):
        return [
            Prediction(f"{n}-{m}", said(n), ("x",), **{key: of(n, m) for key, of in about.items()})
            for n in range(rows)
            for m in range(copies)
        ]

    wrong, half = run(lambda n: "y"), run(lambda n: "xy"[n % 2])
    found = QUESTIONS.interval(half, "accuracy"), QUESTIONS.differences(wrong, half)["accuracy"]
    return [one.high - one.low for one in found]


@pytest.mark.parametrize(
    "about",
    [
        {"context": lambda n, m: (f"{n}",)},
        {"context": lambda n, m: (f"{n}", "other")[:: 1 if m % 2 else -1]},
        {"image": lambda n, m: f"{n}.png"},
        {
            "context": lambda n, m: (f"distractor {n} {m}", f"{n}"),
            "provenance": lambda n, m: ({"gold": False}, {"gold": True}),
        },
    ],
)
def test_questions_that_repeat_a_passages_outcome_narrow_no_interval(about):
    assert width(100, 4, **about) == pytest.approx(width(100, 1), abs=1)
    assert width(100, 4) == pytest.approx([one / 2 for one in width(100, 1)], abs=1)


def test_questions_about_one_document_count_singly():
    assert width(100, 1, context=lambda n, m: ("the manual",)) == width(100, 1)
    mostly = {"context": lambda n, m: ("the manual" if n < 80 else f"{n}",)}
    assert width(100, 1, **mostly) == width(100, 1)
