"""Each VLM benchmark's rules, on cases that are worked out by hand."""

import io
import os
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cings.benchmarks.amber import DataUnpickler, match_objects
from cings.benchmarks.mme import PERCEPTION
from cings.data.predictions import Prediction
from cings.scoring.tasks import RULES


def rows(task, *cases, **gold):
    return [
        Prediction(str(n), said, (answer,), task=task, gold=gold | dict(*more))
        for n, (said, answer, *more) in enumerate(cases)
    ]


def assert_scores(task, answers, **wanted):
    scores = RULES[task].score(answers)
    assert {key: scores[key] for key in wanted} == pytest.approx(wanted, abs=1e-6)


def test_pope_reads_as_the_official_script_and_counts_its_guesses():
    said = ["Yes", "No, none.", "It is not. Yes", "NO", "", "No!", "yes. No"]
    random = rows("pope", *((text, "no") for text in said), ("Yes", "yes"), split="random")
    popular = rows("pope", ("Yes", "yes"), ("No", "yes"), split="popular")
    wanted = {
        "random_f1": 200 / 7,
        "popular_f1": 200 / 3,
        "random_yes_rate": 75,
        "random_accuracy": 37.5,
    }
    assert_scores("pope", random + popular, **wanted, score=(200 / 7 + 200 / 3) / 2, unclear_rows=4)


def test_ambers_questions_take_no_for_positive():
    cases = [
        ("No, it isn't.", "no"),
        ("no", "no"),
        ("No", "yes"),
        ("Yes.", "no"),
        ("Nothing", "no"),
        ("YES", "yes"),
    ]
    f1 = 2 * 66.6 * 50.0 / (66.6 + 50.0 + 0.01)  # 2 of 3.001, and 2 of 4.001
    answers = rows("amber", *cases, kind="attribute")
    assert_scores(
        "amber", answers, f1=f1, score=f1, accuracy=50, unclear_rows=1, chair=None, amber_score=None
    )


def test_ambers_objects():
    gold = {
        "kind": "generative",
        "present": [["grass"], ["road", "grass"], ["person"]],
        "tempting": [["dog", "puppy"], ["sun"], ["bird"], ["cat"]],
        "vocabulary": ["grass", "road", "person", "man", "dog", "puppy", "sun", "kitten", "light"],
        "safe_words": ["light"],
    }
    nouns = ["grass", "man", "puppy", "puppy", "kitten", "light", "idea"]
    close = {("man", "person"): 0.81, ("kitten", "cat"): 0.9, ("puppy", "person"): 0.8}
    found = match_objects(nouns, gold, lambda *pair: close.get(pair, 0))
    # "grass" credits the road, whose related word it is, and not the grass.
    assert (found["covered"], found["tempted"], found["hallucinated"]) == (
        [1, 2],
        [0, 3],
        ["puppy", "puppy", "kitten"],
    )
    silent = match_objects([], gold, None)
    described = [
        replace(rows("amber", ("-", "x"), **gold)[0], findings=one) for one in (found, silent)
    ]
    assert_scores("amber", described, chair=50, cover=100 / 3, hal=50, cog=25, f1=None, score=50)
    both = RULES["amber"].score(described + rows("amber", ("No", "no"), kind="relation"))
    assert both["score"] == pytest.approx((100 - 50 + both["f1"]) / 2)
    assert [one.key for one in RULES["amber"].measures if not one.higher_is_better] == [
        "chair",
        "hal",
        "cog",
    ]


def test_nltks_older_files_are_read_as_data_and_run_nothing():
    class Running:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    data = ({"word": {"NN": 1.5}}, {"the": "DT"}, {"NN", "DT"})
    assert DataUnpickler(io.BytesIO(pickle.dumps(data, protocol=2))).load() == data
    with pytest.raises(pickle.UnpicklingError):
        DataUnpickler(io.BytesIO(pickle.dumps(Running()))).load()
    assert not Path("ran").exists()


def test_llava_wild_is_a_ratio_of_means_without_the_failures():
    marks = [
        ("conv", [10, 5], [10, 2]),
        ("conv", [2, 4], None),
        ("detail", None, None),
        ("detail", [8, 9], [5, 1]),
    ]
    answers = [
        replace(
            rows("llava_wild", ("-", "-"), category=kind, caption="")[0],
            findings={"original": [a], "grounding": [b]},
        )
        for kind, a, b in marks
    ]
    assert_scores(
        "llava_wild",
        answers,
        score=20,
        original=90,
        conv=75,
        detail=112.5,
        grounding=20,
        judge_failed_rows=2,
    )


def test_mmbench_needs_every_order():
    options = {"A": "cat", "B": "big dog", "C": "owl"}
    said = {
        1: "B",
        1000001: "(B).",
        2: "It is a Big Dog",
        1000002: "A big dog sits there",
        3: "B",
        1000003: "B or C",
        4: "A. cat",
    }
    answers = [
        Prediction(
            str(n), text, ("B",), task="mmbench", gold={"question": n % 10, "options": options}
        )
        for n, text in said.items()
    ]
    wanted = {"score": 50, "first_accuracy": 75, "row_accuracy": 500 / 7}
    assert_scores("mmbench", answers, **wanted, unclear_rows=1, incomplete_questions=4)


def test_scienceqa_takes_only_what_llavas_script_takes():
    said = [
        "A",
        "A. owl",
        "The answer is A.",
        "A.",
        "The answer is A",
        "The answer is A. The answer is B.",
        "B",
    ]
    illustrated = rows("scienceqa", *((text, "A") for text in said), has_image=True)
    assert_scores("scienceqa", illustrated, score=300 / 7, accuracy=None, unclear_rows=3)
    assert_scores(
        "scienceqa",
        illustrated + rows("scienceqa", ("B", "B"), has_image=False),
        score=300 / 7,
        accuracy=50,
    )


def test_mme_adds_accuracy_by_question_and_by_image():
    def subtask(name):
        cases = [("Yes", "yes", {"pair": f"{name}1"}), ("Not sure", "no", {"pair": f"{name}1"})]
        cases += [
            ("yes, it is", "yes", {"pair": f"{name}2"}),
            ("There is no", "no", {"pair": f"{name}2"}),
        ]
        return rows("mme", *cases, subtask=name)

    whole = [row for name in PERCEPTION for row in subtask(name)]
    assert_scores("mme", whole, score=1250, count=125, cognition=None, unclear_rows=20)
    assert_scores("mme", whole[4:], perception=None, score=75)


def test_gqa_matches_exactly_but_for_case_and_full_stops():
    answers = rows(
        "gqa", ("Yes.", "yes"), ("Left", "left"), ("a dog", "dog"), ("", "no"), ("cat", "dog")
    )
    assert_scores("gqa", answers, score=40, unclear_rows=2)


def test_intervals_resample_whole_images():
    def run(right_images):
        cases = [("yes" if n // 10 < right_images else "no", "yes") for n in range(400)]
        return [
            replace(row, image=f"{int(row.id) // 10}.jpg") for row in rows("gqa", *cases, image="")
        ]

    found = RULES["gqa"].differences(run(0), run(20))["accuracy"]
    margin = 196 * np.sqrt(0.25 / 40)  # of 40 images, where 400 rows would give 4.9
    assert (found.difference, found.high - 50, 50 - found.low) == pytest.approx(
        (50, margin, margin), abs=1
    )
