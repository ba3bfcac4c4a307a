"""The one verdict of `compare`, and the exit code that `--gate` and `--require` make of it."""

from pathlib import Path

import pytest

from benchmarks.verdicts import simulated
from files import read_json, write_rows

REFUSAL = "I don't know."


def answer(run, said, dataset="qa", **fields):
    """A reply is True for the gold answer, False for another, a text, or a row's fields."""
    rows = []
    for number, one in enumerate(said):
        text = {True: f"n{number}", False: f"wrong {number}"}[one] if isinstance(one, bool) else one
        own = text if isinstance(text, dict) else {"prediction": text}
        rows.append({"id": number, "answers": [f"n{number}"], **fields, **own})
    write_rows(f"{run}/eval/{dataset}/predictions.jsonl", rows)


def right(count, of=60):
    return [True] * count + [False] * (of - count)


def gate(cings, passes):
    outcome = cings("compare", "--gate", "old", "new", "--out=report", refused=not passes)
    verdict = read_json("report/report.json")["verdicts"]["new"]["outcome"]
    assert f"new beside old: {verdict}" in outcome.out
    assert f">{verdict}</b>" in Path("report/report.html").read_text()
    assert outcome.status == (0 if passes else 1)
    return verdict, outcome.err


@pytest.mark.parametrize(
    ("old", "new", "verdict", "reason"),
    [
        (right(30), right(50), "better", ""),
        (right(30), right(30), "not shown", ""),
        ([True] * 30 + [""] * 30, right(30), "not shown", ""),
        (right(50), right(30), "worse", "qa: accuracy fell from 83.3 to 50.0."),
        (right(5, 10), right(5, 10), "not shown", "10 rows are too few"),
        (right(30), right(26), "not shown", "would settle it"),
        (right(1, 12), [REFUSAL] * 12, "worse", "12 of 12 answers are refusals"),
        (right(1, 12), ["10.0.0.0/27"] * 12, "worse", "one wrong text"),
        (right(0, 12), [f"n{n} " * 9 for n in range(12)], "worse", "empty or loops"),
        (right(30), [True] * 30 + [""] * 20 + [False] * 10, "worse", "looping answers rose"),
    ],
)
def test_the_verdict_and_the_gate(cings, old, new, verdict, reason):
    answer("old", old)
    answer("new", new)
    found, printed = gate(cings, passes=not reason)
    assert found == verdict and reason in printed


def test_a_gain_here_does_not_excuse_a_loss_there(cings):
    for run, counts in (("old", (20, 50)), ("new", (50, 20))):
        for dataset, count in zip("ab", counts, strict=True):
            answer(run, right(count), dataset)
    verdict, printed = gate(cings, passes=False)
    assert verdict == "a trade-off" and "b: accuracy fell" in printed and "a: " not in printed


@pytest.mark.parametrize(("count", "passes"), [(40, True), (18, False)])
def test_false_refusals_are_a_loss_only_if_fewer_answers_are_right(cings, count, passes):
    answer("old", right(20), refusal=False)
    said = [True] * count + [{"prediction": REFUSAL, "refusal": True}] * 20 + right(0, 40 - count)
    answer("new", said, refusal=False)
    assert ("false refusals rose" in gate(cings, passes)[1]) != passes


def test_a_model_that_is_briefer_and_refuses_more_but_is_less_often_right_is_worse(cings):
    rambling = [{"prediction": f"It may well be n{n} or", "unfinished": True} for n in range(50)]
    answer("old", rambling + right(0, 10))
    answer("new", [True] * 20 + [REFUSAL] * 40)
    for run, said in (("old", "Ana"), ("new", REFUSAL)):
        answer(run, [said] * 60, "missing", answerable=False, answers=[])
    assert gate(cings, passes=False)[0] == "worse"


def test_a_row_that_a_server_rejected_leaves_both_runs(cings):
    answer("old", right(20, 40))
    answer("new", [True] * 20 + [{"prediction": "", "decoding": {"rejected": "too long"}}] * 20)
    assert gate(cings, passes=False)[0] == "not shown"
    found = read_json("report/report.json")["datasets"]["qa"]
    assert (found["rows"], found["differences"]["new"]["accuracy"]["difference"]) == (20, 0)
    assert "new: 20 rows that the server rejected, left out for all runs." in found["notes"]


def test_scores_that_do_not_compare_never_pass(cings):
    answer("old", right(20), context_cut=False)
    answer("new", right(50))
    verdict, printed = gate(cings, passes=False)
    assert verdict == "not shown" and "The rules differ" in printed


@pytest.mark.parametrize(
    ("bound", "reason"),
    [
        ("accuracy>=50", ""),
        ("a/accuracy > 70%", ""),
        ("accuracy>50", "b: accuracy is 50, and accuracy>50 is required."),
        ("acuracy>=1", "no such figure on any dataset"),
        ("c/accuracy>=1", "no such figure on c"),
    ],
)
def test_a_single_run_is_held_to_a_bound(cings, bound, reason):
    answer("run", right(45), "a")
    answer("run", right(30), "b")
    outcome = cings("compare", "run", "--require", bound, "--out=report", refused=bool(reason))
    assert reason in outcome.err and "75.0" in outcome.out


def test_equal_models_seldom_differ_where_questions_share_passages():
    equal = simulated(trials=30, rows=200, datasets=1, lost=0.15, gained=0.15, per_passage=10)
    assert equal["not shown"] >= 27


def test_equal_models_seldom_differ_and_a_real_loss_is_found():
    equal = simulated(trials=40, rows=40, datasets=2, lost=0.15, gained=0.15)
    assert equal["not shown"] >= 36
    assert simulated(trials=10, rows=200, datasets=1, lost=0.12, gained=0.02)["worse"] >= 8
