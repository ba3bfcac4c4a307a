"""`synthesize questions`, with a scripted writer."""

import json
from pathlib import Path

import pytest

from files import read_rows

TOWNS = ["Arden", "Brill", "Corve", "Dunne", "Elmet"]
FACT = "The {} bridge was built by Ana Okoro in 1901, and it carries two lanes over the river."
OTHER_KIND = "the answer is of another kind than the question asks for"
OTHER_ANSWER = "the passage does not give that answer to that question"


def material(request):
    return json.JSONDecoder().raw_decode(request["messages"][-1]["content"])[0]


def well_written(request):
    shown = material(request)
    town = shown["text"].split()[1]
    task = request["messages"][-1]["content"]
    if "asked" in shown:
        return f"Question: And when was it built at {town}? Answer: In 1901."
    if "how or why" in task:
        answer = "It carries\n- two lanes\nQuestion: Why?"
        return f"Question: How is the {town} bridge used?\nAnswer: {answer}"
    if "says yes" in task:
        return f"Question: Has the {town} bridge two lanes? Answer: Yes, it carries two lanes."
    if "says no" in task:
        return f"Question: Was the {town} bridge built in 1755? Answer: No. It was built in 1901."
    return f"**Question:** Who built the {town} bridge?\n**Answer:** Ana Okoro in 1901"


@pytest.fixture
def questions(cings, judge, tiny_checker):
    Path("docs").mkdir()
    for town in TOWNS:
        parts = (f"## {side}\n{FACT.format(side + town)}\n" for side in ("Upper", "Lower"))
        Path(f"docs/{town}.md").write_text(f"# {town}\nSee below.\n{''.join(parts)}")
    judge.reply = well_written
    options = ("--corpus=docs", "--out=data", "--checker", tiny_checker, *judge.options)

    def run(*more, each=("--per_passage=1",), **how):
        return cings("synthesize", "questions", *options, *each, *more, **how)

    return run


def test_each_passage_gets_questions_of_four_kinds(questions):
    kinds = questions(each=()).json["by_kind"]
    assert {name: one["passed"] for name, one in kinds.items()} == dict.fromkeys(
        ["short", "long", "yes_or_no", "follow_up"], 10
    )
    rows = read_rows("data/questions.jsonl")
    assert rows[1]["answers"] == ["It carries\n- two lanes"]
    assert {row["answers"][0] for row in rows[2::4]} == {"Yes", "No"}
    first, reply, following, _ = rows[3]["messages"]
    assert (first["content"], reply["weight"]) == (rows[0]["question"], 0)
    assert following["content"].startswith("And when") and rows[3]["context"] == rows[0]["context"]


def test_a_follow_up_goes_with_the_question_before_it(questions, judge):
    judge.script = ["Question: Who built this bridge?\nAnswer: Ana Okoro"]
    assert questions("--limit=1", each=()).json["lost"] == {
        "the question does not stand alone": 1,
        "the question before it was not kept": 1,
    }


def test_rows_keep_their_source_and_are_split_by_it(questions, cings):
    outcome = questions()
    assert outcome.json["passed"] == 10 and "5 are left out as too short" in outcome.err
    first = read_rows("data/questions.jsonl")[0]
    assert (first["question"], first["answers"]) == (
        "Who built the UpperArden bridge?",
        ["Ana Okoro in 1901"],
    )
    assert (first["context"][0]["id"], first["made_by"]) == ("Arden.md#2", "test")
    cings("split", "--data=data/questions.jsonl", "--out=data", "--test=3")
    train, test = (read_rows(f"data/{name}.jsonl") for name in ("train", "test"))
    assert len(test) == 4
    assert not {row["split_group"] for row in train} & {row["split_group"] for row in test}


@pytest.mark.parametrize(
    ("question", "answer", "reason"),
    [
        ("Who built this bridge?", "Ana Okoro", "the question does not stand alone"),
        (
            "Who built a bridge, according to the passage?",
            "Ana",
            "the question does not stand alone",
        ),
        ("What does it carry over the river?", "two lanes", "the question does not stand alone"),
        (
            "Who built the river bridge at Venn?",
            "Ana",
            "it borrows from the examples that the model was shown",
        ),
        ("How should I descale a kettle?", "Monthly.", "the question does not stand alone"),
        ("Who built the river bridge?", "Its builders were:", "the answer only announces a list"),
        ("Who built the river bridge?", "It was built.", "the question gives its answer away"),
        ("Name the river bridge.", "Ana Okoro", "it is no question"),
        ("Did Ana Okoro build a bridge?", "Ana Okoro", "the question gives its answer away"),
        ("Was the river bridge built?", "By Ana Okoro", OTHER_KIND),
        ("Who built the river bridge?", "Yes, Ana Okoro.", OTHER_KIND),
        ("How many lanes has the bridge?", "Ana Okoro", OTHER_KIND),
        ("Was the bridge built in 1755?", "Yes. It was built in 1901.", OTHER_ANSWER),
        ("Was the bridge built in 1901?", "No. It was built in 1901.", OTHER_ANSWER),
        ("Who painted the river bridge?", "I don't know.", "the answer is a refusal"),
        ("Who built the river bridge?", "Bo Lind in 1755", "the answer is not supported"),
        ("Who built the bridge of Upper Arden?", "", "the model wrote no usable reply"),
    ],
)
def test_a_flawed_row_is_counted_under_its_reason(questions, judge, question, answer, reason):
    judge.script = [f"Question: {question}\nAnswer: {answer}"]
    assert questions("--limit=2", "--judge.attempts=1").json["lost"] == {reason: 1}


def test_a_question_in_other_words_is_kept_once(questions, judge):
    asked = ("Who built the river bridge?", "By whom was a bridge on the river built?")
    judge.script = [f"Question: {one}\nAnswer: Ana Okoro" for one in asked]
    assert questions("--limit=2").json["lost"] == {"it repeats another question": 1}


def test_a_larger_run_pays_only_for_what_is_new(questions, judge):
    assert (
        questions("--limit=3", "--per_passage=2", "--judge.dry_run=true").json["calls_needed"] == 6
    )
    assert not judge.requests and not Path("data").exists()
    questions("--limit=3")
    assert questions("--limit=4", "--per_passage=2", "--overwrite").json["passed"] == 8
    assert len(judge.requests) == 8


def test_one_document_can_still_be_split(questions, cings):
    assert "splits will go by passage" in questions("--corpus=docs/Arden.md").err
    cings("split", "--data=data/questions.jsonl", "--out=data")
    assert len(read_rows("data/train.jsonl")) == 1


def test_a_checker_that_is_not_there_costs_no_call(questions, judge):
    questions("--checker=./nowhere", refused=True)
    assert not judge.requests
