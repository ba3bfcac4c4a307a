"""`score` on other programs' answers: published results, every layout, and gaps."""

import os
from pathlib import Path

import pytest
from openpyxl import Workbook

from files import public_data, read_json, read_rows, write_rows
from judge_server import material_of
from vlm_benchmark_files import POPE, save, save_official

ANSWERS = "answers_llava-v1.5-13b.jsonl"


@pytest.fixture
def score(cings):
    def run(task, predictions, references=None, *more, **how):
        gold = ("--references", references) if references else ()
        return cings("score", "--task", task, "--predictions", predictions, *gold, *more, **how)

    save_official("data")
    return run


@pytest.mark.parametrize(
    ("task", "predictions", "references", "wanted"),
    [
        (
            "pope",
            f"pope/rev_2023_08/{ANSWERS}",
            "pope/rev_2023_08",
            {"score": 85.95, "random_f1": 87.14, "adversarial_f1": 84.46},
        ),
        ("llava_wild", "llava_bench_wild/reviews", None, {"score": 72.55}),
        (
            "llava_wild",
            "llava_bench_wild/reviews/llava-v1.5-13b-eval1.jsonl",
            "llava_bench_wild",
            {"conv": 74.66, "detail": 52.65},
        ),
        (
            "mmbench",
            "mmbench",
            None,
            {"score": 67.69, "first_accuracy": 88700 / 1176, "row_accuracy": 334600 / 4377},
        ),
        ("scienceqa", "scienceqa", None, {"score": 71.64, "accuracy": 74.39, "unclear_rows": 5}),
        ("mme", "mme/LaVIN", None, {"score": 963.61, "cognition": 249.64, "count": 88.33}),
        ("mme", f"mme/{ANSWERS}", "mme/LaVIN", {"score": 1531.32, "cognition": 295.36}),
    ],
)
def test_published_scores(score, task, predictions, references, wanted):
    paths = (name and public_data(name, "vision") for name in (predictions, references))
    scores = score(task, *paths).json
    assert {key: scores[key] for key in wanted} == pytest.approx(wanted, abs=0.01)


def test_ambers_published_scores(score):
    folder = public_data("amber", "vision")
    if not (vectors := os.environ.get("CINGS_TEST_SPACY_MODEL")):
        pytest.skip("CINGS_TEST_SPACY_MODEL does not name en_core_web_lg")
    scores = score("amber", folder / "responses", folder, "--spacy_model", vectors).json
    found = [scores[key] for key in ("chair", "cover", "hal", "cog")]
    assert found == pytest.approx([7.32, 51.29, 34.46, 3.94], abs=0.005)


def test_always_no_on_amber(score):
    answers = write_rows("no.json", [{"id": n, "response": "No"} for n in range(1005, 15221)])
    scores = score("amber", answers, public_data("amber", "vision")).json
    assert [round(scores[key], 1) for key in ("precision", "recall", "f1")] == [66.3, 100, 79.7]


def test_popes_revisions_are_not_mixed(score):
    folder = public_data("pope", "vision")
    assert "another revision" in score("pope", folder / "rev_2023_08", folder, refused=True).err


LLAVAS_POPE = [
    {"question_id": stride * 10**7 + n, "prompt": question, "text": "Yes" if stride else label}
    for stride in (2, 0, 1)
    for n, (_, question, label) in enumerate(POPE, 1)
]


def test_pope_is_joined_by_id_and_gaps_are_refused(score):
    def scored(rows, **how):
        return score("pope", write_rows("answers.jsonl", rows), "data/pope", **how)

    scores = scored(LLAVAS_POPE[::-1]).json
    assert (scores["adversarial_f1"], scores["random_f1"]) == (100, 50)
    assert "no prediction for the ids popular-1" in scored(LLAVAS_POPE[1:], refused=True).err
    assert "no prediction" in scored(LLAVAS_POPE[3:], refused=True).err
    assert (
        "no answer for the ids 9"
        in scored([*LLAVAS_POPE, {"question_id": 9, "text": ""}], refused=True).err
    )
    assert (
        "has another answer"
        in scored([*LLAVAS_POPE, LLAVAS_POPE[0] | {"text": "No"}], refused=True).err
    )


def test_popes_own_answers_go_by_position_only_if_the_questions_agree(score):
    rows, split = (
        [{"question": q, "answer": a} for _, q, a in POPE],
        "data/pope/coco_pope_random.json",
    )
    assert score("pope", write_rows("answers.json", rows), split).json["random_f1"] == 100
    assert (
        "line 1: it answers"
        in score("pope", write_rows("answers.json", rows[1:] + rows[:1]), split, refused=True).err
    )


@pytest.mark.parametrize(
    ("task", "rows", "wanted"),
    [
        ("gqa", [{"questionId": "201", "prediction": "no"}], 100),
        ("gqa", [{"question_id": 201, "text": "Yes."}], 0),
        ("scienceqa", [{"question_id": "1", "text": "B"}, {"question_id": "2", "text": "A"}], 100),
        ("scienceqa", [{"acc": 0, "results": {"1": 0}, "outputs": {"1": "The answer is A."}}], 0),
        ("mmbench", [{"question_id": n, "text": "A"} for n in (5, 6, 1000005)], 50),
    ],
)
def test_other_programs_layouts(score, task, rows, wanted):
    assert score(task, write_rows("answers.jsonl", rows), f"data/{task}").json["score"] == wanted


def test_a_workbook_with_a_title_and_a_judge_for_what_the_rules_cannot_read(score, judge):
    book = Workbook()
    header = ["Index", "question", "A", "B", "prediction", "answer"]
    for row in (
        ["My results"],
        [],
        header,
        [5, "Pet?", "cat", "dog", "It barks", "B"],
        [],
        [6, "?", 1, 2, 1, "A"],
        *([n + 10**6, "?", "x", "y", "A", "A"] for n in (5, 6)),
    ):
        book.active.append(row)
    book.save("answers.xlsx")
    assert score("mmbench", "answers.xlsx").json["score"] == 50
    judge.script = ["B"]
    scores = score("mmbench", "answers.xlsx", None, *judge.options).json
    assert (scores["score"], scores["judged_rows"], scores["unclear_rows"]) == (100, 1, 1)


def test_capmas_worked_out(score, judge):
    """The test judge makes a claim of each word, finds those at odd places true, and answers A."""
    save("captions.json", {"red.jpg": "a b c d e f g", "blue.jpg": "h i j"})
    scores = score("capmas", "captions.json", "data/capmas", *judge.options, "--out", "run").json
    wanted = {
        "precision": 60,
        "recall": 60,
        "f1": 60,
        "position_1-5": 62.5,
        "position_6-10": 50,
        "claims": 10,
    }
    assert {key: scores[key] for key in wanted} == pytest.approx(wanted)
    assert "50.0% of 2 claims" in Path("run/eval/capmas/position.svg").read_text()

    save("captions.json", {"red.jpg": "k l", "blue.jpg": ""})
    judge.script = [
        "1. k\n2. l",
        "1. True",
        "1. True\n3. False",
        "**1.** false\n2) TRUE, it is",
        "1. B) y\n2. Unknown\n3. B",
    ]
    scores = score("capmas", "captions.json", "data/capmas", *judge.options).json
    assert [scores[key] for key in ("precision", "recall", "f1")] == pytest.approx(
        [50, 20, 200 / 7]
    )

    save("captions.json", {"red.jpg": "m", "blue.jpg": "h i j"})
    judge.reply = lambda _: "A fine caption."
    scores = score("capmas", "captions.json", "data/capmas", *judge.options).json
    assert [scores[key] for key in ("precision", "recall", "judge_failed_rows")] == pytest.approx(
        [200 / 3, 50, 1]
    )


def test_both_rubrics_are_put_and_a_users_file_replaces_ours(score, judge):
    answers = write_rows("answers.jsonl", [{"question_id": n, "text": f"Mine {n}"} for n in (0, 1)])
    assert "needs a judge" in score("llava_wild", answers, "data/llava_wild", refused=True).err
    save(
        "rule.json",
        {f"llava_bench_{kind}": {"prompt": f"Rate {kind} {{x}}."} for kind in ("conv", "detail")},
    )
    judge.reply = lambda request: (
        "10 2" if "makes up" in request["messages"][0]["content"] else "10, 7"
    )
    scores = score(
        "llava_wild", answers, "data/llava_wild", *judge.options, "--judge.rubric", "rule.json"
    ).json
    assert (scores["original"], scores["grounding"], scores["grounding_detail"]) == (70, 20, 20)
    (request,) = (
        one for one in judge.requests if "Rate detail {x}.\n\nPut" in one["messages"][0]["content"]
    )
    assert list(material_of(request).values()) == [
        "It is blue.",
        "Describe it.",
        "Paint.",
        "Mine 1",
    ]


def test_failed_reviews_are_not_averaged_in(score):
    reviews = [
        {"question_id": n, "category": "llava_bench_conv", "tuple": marks}
        for n, marks in enumerate([[8, 6], [-1, -1]])
    ]
    scores = score("llava_wild", write_rows("reviews.jsonl", reviews)).json
    assert (scores["score"], scores["judge_failed_rows"]) == (75, 1)


def test_outside_answers_can_be_kept_and_compared_but_replace_nothing(score, cings):
    for run, text in (("first", "Yes"), ("second", "No")):
        answers = write_rows("answers.jsonl", [{"question_id": 201, "text": text}])
        score("gqa", answers, "data/gqa", "--out", run)
    assert "+100.0" in cings("compare", "first", "second").out
    assert (
        "holds other answers"
        in score("gqa", answers, "data/gqa", "--out", "first", refused=True).err
    )


@pytest.mark.parametrize(
    ("task", "row"),
    [
        ("gqa", {"question_id": 201, "answer": "no", "model_answer": "yes"}),
        ("pope", {"question_id": 1, "text": "Is it red?", "label": "yes"}),
        (
            "pope",
            {"question_id": 1, "question": "Is it red?", "answer": "yes", "category": "random"},
        ),
    ],
)
def test_neither_the_gold_nor_the_question_is_taken_for_the_reply(score, task, row):
    error = score(task, write_rows("answers.jsonl", [row]), f"data/{task}", refused=True).err
    assert "no column 'prediction'" in error


@pytest.mark.parametrize("column", ["response", "pred", "answer"])
def test_a_reply_that_is_added_to_popes_own_rows(score, column):
    split = "data/pope/coco_pope_random.json"
    rows = [row | {column: row["label"], "content": ""} for row in read_rows(split)]
    assert score("pope", write_rows("answers.jsonl", rows), split).json["score"] == 100


def test_mmes_missing_replies_are_wrong_and_its_missing_rows_refused(score):
    lines = ["1.jpg\tOne?\tYes\tyes", "1.jpg\tTwo?\tNo"]
    save("count.txt", "\n".join(lines))
    assert score("mme", "count.txt").json["count"] == 50
    for line, message in zip(
        lines, ("lacks some of the rows for count/1", "has no replies"), strict=True
    ):
        save("count.txt", line)
        assert message in score("mme", "count.txt", refused=True).err


def test_a_sheet_that_lacks_an_order_of_the_options_is_refused(score):
    options = {"question": "?", "A": "x", "B": "y", "C": "z", "prediction": "A", "answer": "A"}
    rows = write_rows("answers.jsonl", [options | {"index": n} for n in (5, 1000005)])
    assert "lacks some of the rows for 5" in score("mmbench", rows, refused=True).err


def test_stored_verdicts_outlast_other_rules_and_a_useless_judge(score, cings, judge):
    answers = write_rows("answers.jsonl", [{"question_id": n, "text": "Mine"} for n in (0, 1)])
    score("llava_wild", answers, "data/llava_wild", "--out", "run", *judge.options)
    judge.reply = lambda _: "Fine."
    again = ("--out", "run", *judge.options, "--judge.model", "other")
    assert "earlier verdicts stay" in score("llava_wild", "run", None, *again, refused=True).err
    stored = "run/eval/llava_wild/predictions.jsonl"
    assert "by other rules" in score("accuracy", stored, None, "--out", "run", refused=True).err
    assert read_json("run/metrics.json")["llava_wild"]["score"] == 50

    reviews = write_rows(
        "reviews.jsonl", [{"question_id": n, "category": "conv", "tuple": [8, 6]} for n in (0, 1)]
    )
    assert (
        "These are reviews" in score("llava_wild", reviews, None, *judge.options, refused=True).err
    )
    score("llava_wild", reviews, None, "--out", "published")
    assert "+25.0" in cings("compare", "run", "published").out
