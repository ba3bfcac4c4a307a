import shutil
from pathlib import Path

import numpy as np
import pytest

from cings import CingsError
from cings.data.predictions import Prediction
from cings.evaluation.results import stored, with_counts
from cings.runs.folder import RunFolder
from cings.scoring.questions import QUESTIONS
from cings.studies.estimates import difference, estimate
from cings.studies.jobs import GridCell, Job
from cings.studies.scores import SavedScores
from files import read_json

pytestmark = pytest.mark.usefixtures("cings")


def finished_job(name, first_id=0, per_passage=1, **right):
    """A finished job whose datasets of 400 rows each have that many right."""
    for dataset, count in right.items():
        said = ("x" if n < count else "y z" for n in range(400))
        rows = [
            Prediction(str(n), text, ("x",), context=(str(n // per_passage),))
            for n, text in enumerate(said, start=first_id)
        ]
        stored(RunFolder(Path(name)), dataset, with_counts(rows, QUESTIONS.score(rows)))
    return [Job("test", (), Path(name))]


def bounds(result, dataset="a", measure="score"):
    one = result.estimates[dataset, measure]
    return one.mean, one.low, one.high


def around(middle, margin):
    return pytest.approx((middle, middle - margin, middle + margin), abs=0.3)


def test_intervals_cover_rows_and_seeds():
    def found(*runs):
        return estimate(GridCell({}, list(runs)), ["score", "answer_words"], SavedScores())

    half, margin = finished_job("half", a=200, b=200), 196 * np.sqrt(0.25 / 400)
    assert bounds(found(half)) == around(50, margin)
    assert bounds(found(half), "average") == around(50, margin / 2**0.5)
    assert bounds(found(half), "a", "answer_words")[0] == 1.5
    assert bounds(found(half, finished_job("same", a=200, b=200))) == around(50, margin)
    apart = found(finished_job("none", a=0), finished_job("all", a=400))
    assert bounds(apart) == (50, 0, 100)
    assert apart.estimates["a", "score"].by_seed == (0, 100)


def test_kept_scores_know_which_questions_share_a_passage():
    (job,), kept = finished_job("half", per_passage=4, a=200), SavedScores(Path("kept"))
    kept.keep(job)
    shutil.rmtree("half")
    found = estimate(GridCell({}, [[job]]), ["score"], SavedScores(Path("kept")))
    assert bounds(found) == around(50, 196 * np.sqrt(0.25 / 100))


def test_differences_are_paired_by_row_and_by_seed():
    def found(ours, theirs):
        return difference(
            GridCell({"x": "A"}, ours), GridCell({"x": "B"}, theirs), ["score"], SavedScores()
        )

    job = {right: finished_job(str(right), a=right) for right in (0, 200, 240, 400)}
    # The two differ on a tenth of the rows, and the others add nothing to the interval.
    assert bounds(found([job[240]], [job[200]])) == around(10, 196 * np.sqrt(0.09 / 400))
    assert bounds(found([job[0], job[400]], [job[0], job[400]])) == (0, 0, 0)
    unfinished = [Job("test", (), Path("absent"))]
    assert bounds(found([job[0], job[400]], [unfinished, job[0]])) == (100, 100, 100)
    with pytest.raises(CingsError, match="A minus B were tested on different rows of a"):
        found([job[0]], [finished_job("others", first_id=1, a=0)])


def test_two_datasets_of_one_name_stay_apart():
    jobs = finished_job("first", a=0) + finished_job("second", a=400)
    found = estimate(GridCell({}, [jobs]), ["score"], SavedScores())
    assert (bounds(found)[0], bounds(found, "a#2")[0]) == (0, 100)


def test_a_perplexity_is_in_no_average_and_has_no_binomial_interval():
    for task, metric in (("a", "acc"), ("b", "perplexity")):
        Path("run/eval").mkdir(parents=True, exist_ok=True)
        entry = {"score": 50, "rows": 400, "metric": metric}
        RunFolder(Path("run")).set_scores(f"general/{task}", entry)
    job = Job("general", ("--tasks=a,b",), Path("run"))
    found = estimate(GridCell({}, [[job]]), ["score"], SavedScores())
    assert list(found.estimates) == [("a", "score"), ("b", "score")]
    assert (bounds(found), bounds(found, "b")) == (around(50, 4.9), (50, 50, 50))


def test_the_conditions_of_an_audit_are_in_no_average():
    jobs, run = finished_job("run", gold=400, missing=0), RunFolder(Path("run"))
    for condition in ("gold", "missing"):
        entry = read_json(run.metrics)[condition]
        run.set_scores(condition, entry | {"audit": {"condition": condition}})
    found = estimate(GridCell({}, [jobs]), ["score"], SavedScores())
    assert list(found.estimates) == [("gold", "score"), ("missing", "score")]
