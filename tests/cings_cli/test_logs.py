"""`score --task faithfulness` on logs as systems write them, and its page."""

import json
from pathlib import Path

import pytest

import tiny
from cings.data.examples import Disambiguation
from cings.data.prediction_files import predictions_on_disk
from cings.data.predictions import Prediction, Sentence, Support, UnsupportedSpan
from files import read_rows, write_rows

PASSAGE, QUESTION, REPLY = "Ana built the bridge.", "Who built it?", "Leopold built it."
ASKED = [
    {"role": "system", "content": f"Answer from this. <document>{PASSAGE}</document>"},
    {"role": "user", "content": QUESTION},
]
SAID = {"role": "assistant", "content": REPLY}
COMPLETION = {"choices": [{"index": 0, "message": SAID, "finish_reason": "stop"}]}
CALL = {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "search"}}]}


def as_phoenix_writes(messages):
    return [{f"message.{key}": value for key, value in one.items()} for one in messages]


SHAPES = {
    "chat": {"messages": [*ASKED, SAID]},
    "tool": {"messages": [ASKED[1], CALL, {"role": "tool", "content": f'["{PASSAGE}"]'}, SAID]},
    "column": {"messages": ASKED[1:], "response": REPLY, "context": [PASSAGE]},
    "request": {"request": {"messages": ASKED}, "response": COMPLETION},
    "request as text": {
        "request": json.dumps({"messages": ASKED}),
        "response": json.dumps(COMPLETION),
    },
    "langfuse": {"input": json.dumps(ASKED), "output": json.dumps(SAID)},
    "langsmith": {"inputs": {"messages": ASKED}, "outputs": COMPLETION},
    "phoenix": {
        "attributes.llm.input_messages": as_phoenix_writes(ASKED),
        "attributes.llm.output_messages": as_phoenix_writes([SAID]),
    },
}


@pytest.fixture
def score(cings, tiny_checker):
    def run(rows, *more, tags=("--context_tags=document",), **how):
        inputs = ("--predictions", write_rows("log.jsonl", rows), "--checker", tiny_checker, *tags)
        outcome = cings("score", "--task=faithfulness", *inputs, "--out=run", *more, **how)
        stored = Path("run/eval/faithfulness/predictions.jsonl")
        return outcome, stored.exists() and read_rows(stored)

    return run


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_answer_and_keeps_the_users_fields(score, shape):
    own = {"Version": 7, "headers": {"Authorization": "Bearer sk-1"}, "api_key": "sk-2"}
    outcome, (row,) = score([{"name": "another span"}, SHAPES[shape] | own])
    assert (row["question"], row["context"], row["prediction"]) == (QUESTION, [PASSAGE], REPLY)
    assert (
        row["metadata"] == {"Version": 7, "headers": {}}
        and not row["answers"]
        and not row["supported"]
    )
    assert "1 dropped, it holds no messages: line 1" in outcome.err


def test_a_batchs_output_is_joined_with_its_input(score):
    endings = {"a": "length", "b": "content_filter"}
    choices = {id: [{"message": SAID, "finish_reason": one}] for id, one in endings.items()}
    rows = [
        {"custom_id": id, "response": {"body": {"choices": one}}} for id, one in choices.items()
    ]
    assert "needs its input file" in score(rows, refused=True)[0].err
    inputs = write_rows("in.jsonl", [{"custom_id": id, "body": {"messages": ASKED}} for id in "ba"])
    cut, withheld = score(rows, "--references", inputs)[1]
    assert (cut["id"], cut["context"], cut["unfinished"]) == ("a", [PASSAGE], True)
    assert withheld["supported"] is None and "withheld" in withheld["unchecked"]


def test_each_reply_of_a_chat_has_the_passages_that_came_before_it(score):
    def turn(number):
        asked = {"role": "user", "content": f"<document>Fact {number}.</document> Why?"}
        return [asked, {"role": "assistant", "content": f"Reply {number}."}]

    greeting = [{"role": "user", "content": "Hi."}, SAID]
    outcome, rows = score([{"id": "x", "messages": [*greeting, *turn(1), *turn(2)]}] * 2)
    assert [(row["id"], row["context"]) for row in rows[:2]] == [
        ("x#2", ["Fact 1."]),
        ("x", ["Fact 2.", "Fact 1."]),
    ]
    assert (
        len({row["id"] for row in rows}) == 4
        and "2 dropped, the log has no passages" in outcome.err
    )


def test_a_chat_may_open_with_the_assistants_greeting(score):
    greeting = {"role": "assistant", "content": "How can I help?"}
    (row,) = score([{"messages": [ASKED[0], greeting, ASKED[1], SAID]}])[1]
    assert (row["question"], row["context"]) == (QUESTION, [PASSAGE])


def test_a_log_whose_passages_are_not_marked_is_refused(score):
    assert "--context_tags" in score([SHAPES["chat"]], tags=(), refused=True)[0].err


def test_groups_and_the_page(score):
    def row(time, said):
        return {"prediction": said, "context": f"<i>{PASSAGE}", "at": time, "meta": {"v": "<b>"}}

    rows = [
        row("2026-03-01T09:00:00Z", REPLY),
        row("2026-03-01 17:30", "Ana"),
        row(1772500000, "Ana"),
    ]
    assert "no row has 'day'" in score(rows, "--group_by=day", refused=True)[0].err
    groups = score(rows, "--group_by=at")[0].json["groups"]
    rates = {day: scores["unsupported_rate"] for day, scores in groups.items()}
    assert rates == {"2026-03-01": 50, "2026-03-03": 0}
    score(rows, "--group_by=meta.v")
    page = Path("run/report.html").read_text()
    assert (
        "1 of 3 answers failed (1 unsupported)" in page and "<mark>Leopold</mark> built it." in page
    )
    assert "<td>&lt;b&gt;" in page and "<i>" not in page


@pytest.mark.parametrize(("relevance", "estimate"), [(3, "model"), (1, "retrieval")])
def test_whose_fault_a_failure_is(score, monkeypatch, relevance, estimate):
    monkeypatch.setattr("cings.scoring.faults.RERANKER", str(tiny.save_reranker("it", relevance)))
    monkeypatch.setattr("command_line.Output.isatty", lambda self: True)
    cases = [
        ({"prediction": "Ana", "answer": "Ana"}, None),
        ({"prediction": "Okoro", "answer": "Ana"}, "model"),
        ({"prediction": "I don't know.", "answer": "Ana"}, "model"),
        ({"prediction": "Ana", "answer": "Bo"}, "retrieval"),
        ({"prediction": "Ana", "answerable": False}, "retrieval"),
        ({"prediction": "I don't know.", "answerable": False}, None),
        ({"prediction": "Ana"}, None),
        ({"prediction": REPLY}, estimate),
        ({"prediction": "No", "answer": "Yes"}, estimate),
        ({"prediction": REPLY, "question": ""}, None),
    ]
    outcome, rows = score([{"question": QUESTION, "context": PASSAGE} | row for row, _ in cases])
    assert [row.get("fault") for row in rows] == [fault for _, fault in cases]
    retrieval = 4 if estimate == "retrieval" else 2
    summary = f"in {retrieval}, and the model in {6 - retrieval}. For 1 that is not known."
    assert "By an estimate" in outcome.out
    assert summary in outcome.out and summary in Path("run/report.html").read_text()


def test_checked_answers_are_kept_without_the_reranker(score, monkeypatch):
    monkeypatch.setattr("cings.scoring.faults.RERANKER", "./absent")
    outcome, (row,) = score([SHAPES["chat"]])
    assert row["supported"] is False and "fault" not in row and "stays open" in outcome.err


def test_a_row_on_disk_is_the_row_that_was_put_there():
    checked = Support("it", 0.2, False, (Sentence(0, 3, 0.2, None),), (UnsupportedSpan(0, 3, 0.2),))
    rows = [
        Prediction("1", "Ana", ("Bo",), context=("é", ""), provenance=({"gold": True}, {})),
        Prediction("2", "Ana", support=checked, metadata={"a": [1, {"b": None}]}, fault="model"),
        Prediction("3", "<think>Hm.</think>Ana", disambiguations=(Disambiguation("Who?", ("A",)),)),
    ]
    assert list(predictions_on_disk(rows)) == rows


@pytest.mark.parametrize(
    ("logged", "saved"),
    [
        ([{"api_key": "sk-1", "status": 200}], [{"status": 200}]),
        ({"access_token": "sk-1", "max_tokens": 9}, {"max_tokens": 9}),
        ('{"headers": {"Authorization": "sk-1"}, "n": 1}', '{"headers": {}, "n": 1}'),
        (
            [{"name": "X-Api-Key", "value": "sk-1"}, {"key": "a", "value": 1}],
            [{"key": "a", "value": 1}],
        ),
        ([["Cookie", "sk-1"], ["Host", "here"]], [["Host", "here"]]),
        ("/v1?api_key=sk-1&n=2", "/v1?api_key=…&n=2"),
        ("curl -H 'Authorization: Bearer sk-1'", "curl -H 'Authorization: Bearer …'"),
        ("{'password': 'sk-1'}", "{'password': '…'}"),
        ("The bearer of a secret: a spy.", "The bearer of a secret: a spy."),
    ],
)
def test_no_key_is_saved_wherever_it_stands(score, logged, saved):
    (row,) = score([SHAPES["chat"] | {"attempts": logged}])[1]
    assert row["metadata"] == {"attempts": saved}
