"""`test`, `predict`, `score`, `ask` and the Python API."""

import json
import shutil
from pathlib import Path

import pytest

from cings import Answerer, CingsError
from cings.decoding.generator import Greedy
from command_line import CommandLine
from files import FACTS, read_json, read_rows, write_rows

ANSWERS = [row["answers"][0] for row in FACTS]


@pytest.fixture
def cings(trained, facts):
    return CommandLine(trained, facts)


@pytest.fixture
def asked(monkeypatch):
    """The ids that reach the decoder."""
    ids, decode = [], Greedy.__call__

    def recording(self, generator, prompts):
        ids.extend(prompt.example.id for prompt in prompts)
        return decode(self, generator, prompts)

    monkeypatch.setattr(Greedy, "__call__", recording)
    return ids


def said(folder):
    return [row["prediction"] for row in read_rows(Path(folder, "predictions.jsonl"))]


def test_answers_and_scores_are_saved_and_score_agrees(cings):
    rows = write_rows("mine.jsonl", [*FACTS[:4], FACTS[4] | {"answers": ["Peru"]}])
    printed = cings.test("run", "--data.path", rows).json
    assert said("run/eval/mine") == ANSWERS
    assert printed == read_json("run/metrics.json")
    assert printed["mine"].items() >= {"score": 80, "rows": 5, "exact_match": 80, "f1": 80}.items()
    scored = cings(
        "score", "--task", "accuracy", "--predictions", "run/eval/mine/predictions.jsonl"
    )
    assert scored.json.items() <= printed["mine"].items()


def test_a_sample_is_reported_as_ignored(cings):
    outcome = cings.test("run", "--data.sample", 2)
    assert outcome.json["facts"]["rows"] == len(FACTS)
    assert "--data.sample is only for training and audits" in outcome.err
    assert "--data.sample" not in cings.test("whole").err


def test_without_context_the_model_cannot_tell_two_passages_apart(cings):
    cings.test("run")
    cings.test("run", "--data.context", "none")
    first, second, *_ = said("run/eval/facts-no_context")
    assert first == second
    assert list(read_json("run/metrics.json")) == ["facts", "facts-no_context"]


def test_conflict_rows_add_the_memorisation_ratio(cings):
    swapped = {"answers": ["Cy"], "original_answers": ["Ana"]}
    rows = [FACTS[0] | swapped, *(row | {"original_answers": ["Di"]} for row in FACTS[1:4])]
    scores = cings.test("run", "--data.path", write_rows("swap.jsonl", rows)).json["swap"]
    assert (scores["score"], scores["memorisation_ratio"]) == (75, 25)


def test_an_export_is_asked_in_its_own_layout_and_scored_in_its_own_run(cings, base_model):
    layout = ("--data.context_side", "input", "--data.answer_marker", "So:", "--data.system", "Hi.")
    cings.overfit("run", "--model.pretrained", base_model, *layout)
    cings.test(None, "--model.pretrained", "run/export")
    assert said("run/eval/facts") == ANSWERS


def test_a_checkpoint_answers_like_its_export(cings, base_model):
    cings.fit(
        "run", "--model.pretrained", base_model, "--model.lora_rank", 4, "--data.system", "Hi"
    )
    cings.test("run", "--model.pretrained", "run/export", "--data.name", "export")
    cings.test("run", "--ckpt_path", "last", "--data.name", "checkpoint")
    assert said("run/eval/checkpoint") == said("run/eval/export")


@pytest.mark.parametrize("packed", ["true", "false"])
def test_stored_sampling_settings_and_the_seed_change_nothing(cings, trained, packed):
    outside = Path(shutil.copytree(trained, "outside"))
    (outside / "cings.json").unlink()
    wild = {"do_sample": True, "temperature": 50.0, "repetition_penalty": 50.0, "min_new_tokens": 9}
    (outside / "generation_config.json").write_text(json.dumps(wild))
    for seed in (1, 2):
        options = ("--model.pretrained", outside, "--model.packed", packed)
        cings.test(f"run{seed}", *options, "--seed_everything", seed)
        assert said(f"run{seed}/eval/facts") == ANSWERS


def test_blanks_around_the_fields_change_nothing(cings):
    padded = [
        row | {key: f" \n{row[key]} \n" for key in ("question", "context") if key in row}
        for row in FACTS
    ]
    cings.test("run", "--data.path", write_rows("padded.jsonl", padded))
    assert said("run/eval/padded") == ANSWERS


def test_cut_dropped_and_unfinished_rows_are_counted(cings):
    long = [
        FACTS[0] | {"context": [f"Zed {n} " * 20 for n in range(20)]},
        FACTS[1] | {"question": "Who " * 600},
    ]
    rows = write_rows("long.jsonl", [*long, *FACTS[2:]])
    outcome = cings.test("run", "--data.path", rows, "--model.max_new_tokens", 4)
    scores = outcome.json["long"]
    assert (scores["rows"], scores["cut_rows"], scores["dropped_rows"]) == (4, 1, 1)
    assert "too long for 508 tokens" in outcome.err  # The window of 512 must hold the answer too.
    saved = read_rows("run/eval/long/predictions.jsonl")
    assert [row["unfinished"] for row in saved[1:]] == [True, False, False]


def test_a_model_that_answers_with_punctuation_is_not_scored_in_silence(cings):
    assert "empty" not in cings.test("talker").err
    rows = write_rows("colons.jsonl", [fact | {"response": ":"} for fact in FACTS])
    cings.overfit("mute", "--data.path", rows, "--trainer.max_epochs", 30)
    outcome = cings.test("mute", "--model.pretrained", "mute/export")
    assert outcome.json["facts"]["empty_rows"] == len(FACTS)
    assert "--data.prompt rag" in outcome.err


def test_an_interrupted_test_resumes_and_asks_no_row_twice(cings, asked):
    cings.test("run", "--data.eval_batch_size", 2, "--trainer.limit_test_batches", 1)
    assert len(asked) == 2
    assert not Path("run/metrics.json").exists()
    with Path("run/eval/facts/journal-0.jsonl").open("a") as journal:
        journal.write('{"batch": [{"id": "e", "predic')

    for _ in range(2):
        assert cings.test("run", "--data.eval_batch_size", 2).json["facts"]["score"] == 100
        assert sorted(asked) == list("abcde")


@pytest.mark.parametrize(
    ("change", "changed"),
    [(("--model.max_new_tokens", 3), "max_new_tokens"), (("--data.limit", 2), "prompts")],
)
def test_answers_from_other_settings_are_neither_mixed_in_nor_replaced(cings, change, changed):
    cings.test("run")
    assert f"changed: {changed}" in cings.test("run", *change, refused=True).err
    assert said("run/eval/facts") == ANSWERS
    cings.test("run", *change, "--overwrite")
    assert said("run/eval/facts") != ANSWERS


def test_another_model_does_not_inherit_answers(cings, base_model):
    cings.test("run")
    assert "changed: model" in cings.test("run", "--model.pretrained", base_model, refused=True).err


def test_a_repeated_id_is_refused(cings):
    rows = write_rows("twice.jsonl", [*FACTS, FACTS[0]])
    error = cings.test("run", "--data.path", rows, refused=True).err
    assert "twice.jsonl, line 6: the id 'a' is taken by twice.jsonl, line 1" in error


def test_predictions_need_no_answers_and_can_be_scored_later(cings):
    questions = [{key: row[key] for key in row if key != "answers"} for row in FACTS]
    cings.test("run", "--data.path", write_rows("open.jsonl", questions), stage="predict")
    assert said("run/predict/open") == ANSWERS
    assert not Path("run/metrics.json").exists()

    score = ("score", "--predictions", "run/predict/open/predictions.jsonl")
    assert "line 1: 'answers' is empty" in cings(*score, refused=True).err
    assert cings(*score, "--references", write_rows("gold.jsonl", FACTS[::-1])).json["score"] == 100


@pytest.mark.parametrize("row", [{"answer": "Ana"}, {"prediction": "Ana", "gold": "Ana"}])
def test_score_says_how_to_name_a_column_that_it_misses(cings, row):
    error = cings("score", "--predictions", write_rows("log.jsonl", [row]), refused=True).err
    assert "log.jsonl, line 1: no column" in error and "--columns '{prediction: " in error


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([7], "has no prediction for the ids a7"),
        ([7, "a7", 8], "the references have no answer for the ids 8"),
        ([7, "a7", "7"], "said.jsonl, line 3: the id '7' is taken"),
    ],
)
def test_score_refuses_gaps_and_repeats(cings, ids, message):
    write_rows("gold.jsonl", [{"id": key, "answers": ["Ana"]} for key in ("7", "a7")])
    write_rows("said.jsonl", [{"id": key, "prediction": "Ana"} for key in ids])
    files = ("--predictions", "said.jsonl", "--references", "gold.jsonl")
    assert message in cings("score", *files, refused=True).err


def test_ask_prints_only_the_answer(cings, trained):
    question = ("--question", FACTS[1]["question"], "--context", FACTS[1]["context"])
    assert cings("ask", "--model", trained, *question).out == "Bo\n"


@pytest.mark.parametrize("precision", ["32", "bf16"])
def test_python_gives_the_same_answers(trained, precision):
    answerer = Answerer(trained, precision=precision)
    assert [answerer.ask(row["question"], row.get("context")) for row in FACTS] == ANSWERS
    assert answerer.ask(FACTS[1]["question"], [{"text": FACTS[1]["context"]}]) == "Bo"
    with pytest.raises(CingsError, match="The question is empty"):
        answerer.ask(" ")
