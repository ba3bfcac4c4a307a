"""`cings.evaluate`, with a model and with a function."""

import pytest

from cings import Answerer, CingsError, evaluate
from cings.scoring import Metric
from files import FACTS, read_json, read_rows, write_rows


def ana(rows):
    return ["Ana"] * len(rows)


def test_it_gives_what_the_command_gives_and_shares_its_folder(cings, trained):
    printed = cings.test("command", "--model.pretrained", trained).json["facts"]
    answerer = Answerer(trained, device="cpu", precision="32")
    assert evaluate(answerer, cings.data, out="python", max_new_tokens=24).scores == printed
    stored = (read_rows(f"{run}/eval/facts/predictions.jsonl") for run in ("command", "python"))
    assert next(stored) == next(stored)
    assert "5 rows are already answered" in cings.test("python", "--model.pretrained", trained).err


def test_a_function_sees_no_answer_and_no_mark_of_gold():
    seen = []
    passages = [{"text": "Ana did.", "id": "p1", "gold": True}, {"text": "No.", "gold": False}]
    row = {"question": "Who?", "context": passages, "answers": ["Secret"]}
    result = evaluate(lambda rows: seen.extend(rows) or ana(rows), [row], out="run")
    assert "Secret" not in str(seen) and "gold" not in str(seen)
    assert [passage["text"] for passage in seen[0]["context"]] == ["Ana did.", "No."]
    assert result.scores == read_json("run/metrics.json")["rows"]
    (stored,) = read_rows("run/eval/rows/predictions.jsonl")
    assert stored["provenance"] == [{"id": "p1", "gold": True}, {"gold": False}]


def test_an_evaluation_that_fails_continues_where_it_stopped(facts):
    asked = []

    def flaky(rows):
        asked.append(rows[0]["id"])
        if len(asked) == 3:
            raise ConnectionError
        return ana(rows)

    with pytest.raises(ConnectionError):
        evaluate(flaky, facts, out="run", batch_size=1, version="1")
    for other, message in ((None, "nothing shows that the same system"), ("2", "changed: version")):
        with pytest.raises(CingsError, match=message):
            evaluate(flaky, facts, out="run", version=other)
    assert evaluate(flaky, facts, out="run", batch_size=1, version="1").scores["accuracy"] == 20
    assert asked == list("abccde")
    with pytest.raises(CingsError, match="changed: function"):
        evaluate(ana, facts, out="run", version="1")


def test_a_metric_is_made_once_and_gets_batches():
    class Short(Metric):
        batch_size = 2

        def __init__(self):
            self.sizes = []

        def __call__(self, rows):
            self.sizes.append(len(rows))
            return [len(row["answers"][0]) < 4 for row in rows]

    assert evaluate(ana, FACTS, [metric := Short()]).scores["short"] == 40
    assert metric.sizes == [2, 2, 1]


@pytest.mark.parametrize("wrong", [lambda rows: ["Ana"], lambda rows: "Hello", lambda rows: None])
def test_a_function_must_answer_every_row(wrong):
    with pytest.raises(CingsError, match="a string for each of its 5 rows"):
        evaluate(wrong, FACTS)


@pytest.mark.parametrize("packed", ["true", "false"])
def test_a_prediction_holds_only_the_context_that_the_model_saw(cings, packed):
    passages = ["Zed opened in 1901.", "Ana built Zed. " * 40, "Paris is in France."]
    rows = write_rows("rows.jsonl", [{"question": "Who?", "context": passages, "answers": ["Ana"]}])
    options = ("--data.path", rows, "--data.max_length", 120, "--model.packed", packed)
    cings.test("run", *options, "--model.max_new_tokens", 1)
    (row,) = read_rows("run/eval/rows/predictions.jsonl")
    spans = cings.inspect("--prompts", "--json", *options).json["spans"]
    shown = "".join(span["text"] for span in spans if span["role"] == "context")
    assert row["context_cut"] and row["context"][0] == passages[0]
    assert " ".join(row["context"]).split() == shown.split()
    assert "Paris" not in shown
