"""The two rules of matching, reasoning, and unanswerable questions."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cings.data.examples import REFUSAL
from cings.data.predictions import Prediction
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.models.source import ModelSource
from cings.scoring.matching import contains, exact_match, token_f1
from files import public_data, read_rows, write_rows


@pytest.mark.parametrize(
    ("said", "gold"),
    [
        ("北京。", "北京"),
        ("O\N{RIGHT SINGLE QUOTATION MARK}Hara", "O'Hara"),
        ("Zoe\u0308", "Zoë"),
        ("1,000", "1000"),
        ("1901.0", "1901"),
        ("\N{MINUS SIGN}5", "-5"),
        ("the U.S.", "US"),
        ("STRASSE", "Straße"),
        ("A.", "A"),
    ],
)
def test_strict_sees_through_spelling(said, gold):
    assert [score(said, [gold], "strict") for score in (contains, exact_match, token_f1)] == [1] * 3


@pytest.mark.parametrize(
    ("said", "gold"),
    [
        ("35", "3.5"),
        ("-5", "5"),
        ("1990", "1"),
        ("3.5", "3"),
        (".5", "5"),
        ("10²", "102"),
        ("Anatol", "Ana"),
        ("C++", "C"),
        ("vitamin C", "vitamin A"),
        ("किताब", "कि"),
    ],
)
def test_strict_tells_apart(said, gold):
    assert contains(said, [gold], "strict") == exact_match(said, [gold], "strict") == 0


@pytest.mark.parametrize(
    ("said", "gold"),
    [("1990-1995", "1995"), ("Ana's", "Ana"), ("在1990年", "1990"), ("서울입니다", "서울")],
)
def test_strict_finds_a_whole_word(said, gold):
    assert contains(said, [gold], "strict") == 1


def test_chinese_goes_by_character():
    assert 100 * token_f1("北京大学图书馆", ["北京大学"], "strict") == pytest.approx(72.7, abs=0.05)


@given(st.text().filter(str.strip), st.text())
def test_strict_is_consistent(gold, said):
    assert exact_match(gold, [gold], "strict") == contains(gold, [gold], "strict") == 1
    scores = [score(said, [gold], "strict") for score in (exact_match, token_f1, contains)]
    assert 0 <= scores[0] <= min(scores[1:]) and max(scores) <= 1


@pytest.mark.parametrize(("said", "gold"), [("1990", "1"), ("I don't know.", "No"), ("35", "3.5")])
def test_own_rows_are_scored_strictly_and_a_stored_row_keeps_its_rule(cings, said, gold):
    write_rows("said.jsonl", [{"prediction": said, "answer": gold}])
    for out, options, accuracy in (("own", (), 0), ("published", ("--rule=squad",), 100)):
        scores = cings("score", "--predictions=said.jsonl", "--out", out, *options).json
        again = cings("score", f"--predictions={out}/eval/accuracy/predictions.jsonl").json
        assert scores["accuracy"] == again["accuracy"] == accuracy


def test_a_named_benchmark_keeps_its_published_rule(cings):
    assert cings.test("own").json["facts"]["rule"] == "strict"
    assert "rule" not in cings.test("named", "--data.benchmarks=nq").json["nq"]


@pytest.mark.parametrize(
    ("text", "reasoning", "answer"),
    [
        ("<think>Is it Ana? No.</think>Bo", "Is it Ana? No.", "Bo"),
        ("Is it Ana?\n</think>\n\nBo", "Is it Ana?", "Bo"),
        (" <think>Is it Ana", "Is it Ana", ""),
        ("Write <think> and </think>.", "", "Write <think> and </think>."),
    ],
)
def test_reasoning_is_kept_beside_the_answer(text, reasoning, answer):
    row = Prediction("1", text).as_json()
    assert (row.get("reasoning", ""), row["prediction"]) == (reasoning, answer)


def test_reasoning_marks_survive_as_special_tokens(base_model):
    source = ModelSource(str(base_model))
    source.tokenizer.add_tokens(["[THINK]", "[/THINK]"], special_tokens=True)
    ids = source.tokenizer.encode("[THINK]Ana[/THINK]Bo", add_special_tokens=False)
    text = ChatTokenizer(source.tokenizer, source.layout).decode_answer(ids)
    assert Prediction("1", text).prediction == "Bo"


def test_a_refusal_answers_an_unanswerable_question_alone(cings):
    gold = [{"id": id, "question": "Who?", "answers": ["Ana"] * (id < "c")} for id in "abcdef"]
    said = dict(zip("abcdef", ["Ana", REFUSAL, "", "I don't know.", REFUSAL, "Ana"], strict=True))
    Path("said.json").write_text(json.dumps(said))
    references = ("--references", write_rows("gold.jsonl", gold))
    scores = cings("score", "--predictions", "said.json", *references, "--rule=squad").json
    assert (scores["correct_refusals"], scores["false_refusals"]) == (75, 50)
    assert scores["exact_match"] == scores["refusal_rate"] == pytest.approx(100 * 4 / 6)

    write_rows("some.jsonl", [{"id": id, "prediction": "Ana"} for id in "ab"])
    some = cings("score", "--predictions", "some.jsonl", *references)
    assert "leaves out all 4 unanswerable" in some.err and "refusal_rate" not in some.json


def test_unanswerable_rows_are_tested_when_kept(cings):
    rows = [{"question": "Who?", "answers": answers} for answers in (["Ana"], [])]
    options = ("--data.path", write_rows("rows.jsonl", rows), "--data.unanswerable", "keep")
    assert {"correct_refusals", "false_refusals"} <= cings.test("run", *options).json["rows"].keys()
    assert read_rows("run/eval/rows/predictions.jsonl")[1]["answerable"] is False


def test_other_systems_rows_are_scored_against_their_gold(cings):
    ragas = {"user_input": "Who?", "response": "Bo", "reference": "Ana"}
    assert cings("score", "--predictions", write_rows("a.jsonl", [ragas])).json["accuracy"] == 0
    Path("said.csv").write_text("id,reply\n12.0,1901\n")
    references = write_rows("gold.jsonl", [{"id": 12, "answer": 1901.0}])
    options = ("--columns", "{prediction: reply}", "--references", references)
    assert cings("score", "--predictions", "said.csv", *options).json["exact_match"] == 100


@pytest.mark.parametrize(
    ("system", "exact", "f1"),
    [("bert", 78.742, 81.775), ("nlnet", 75.828, 78.778), ("bidaf_elmo", 65.704, 67.876)],
)
def test_squad_2s_official_scores_are_reproduced(cings, system, exact, f1):
    said = public_data(f"squad2/predictions_{system}.json.gz", "grounding")
    scores = cings(
        "score", "--predictions", said, "--references", said.parent / "dev.jsonl.gz", "--rule=squad"
    ).json
    assert (round(scores["exact_match"], 3), round(scores["f1"], 3)) == (exact, f1)
