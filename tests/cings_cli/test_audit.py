"""The audit: five conditions of a user's rows, and its page."""

import re
from pathlib import Path

import pytest
from rich.text import Text

from cings.audit.conditions import Conditions
from cings.data.examples import Example, Passage
from cings.scoring.scores import Condition
from cings.synthesis.swap import swap_answers
from files import CONFIGS, read_json, read_rows, write_rows

BUILDERS = dict(
    zip(
        ["Zed", "Yon", "Wex", "Vim", "Urk", "Tor", "Sil", "Rho"],
        ["Ana", "Bo", "Cy", "Di", "Eva", "Flo", "Gil", "Hal"],
        strict=True,
    )
)
ROWS = [
    {
        "id": bridge,
        "question": f"Who built {bridge}?",
        "context": f"{bridge} was built by {who}.",
        "answer": who,
    }
    for bridge, who in BUILDERS.items()
]


def reader(request):
    prompt = request["messages"][-1]["content"]
    found = re.search(rf"{prompt.split()[-1][:-1]} was built by (\w+)", prompt)
    return found[1] if found else "I don't know."


@pytest.fixture
def audit(cings, tiny_checker):
    def run(*more, rows=ROWS, root="run", **how):
        inputs = ("--model.pretrained", cings.model, "--data.path", write_rows("rows.jsonl", rows))
        others = ("--scoring.checker", tiny_checker, "--trainer.default_root_dir", root)
        return cings(
            "test", "--config", CONFIGS / "text_audit.yaml", *inputs, *others, *more, **how
        )

    return run


@pytest.fixture
def served(judge):
    judge.reply = reader
    return "--model.endpoint", judge.url, "--model.pretrained=reader"


def stored(condition, root="run"):
    return read_rows(f"{root}/eval/rows-{condition}/predictions.jsonl")


def test_a_faithful_reader_gets_full_marks(audit, served):
    scores = audit(*served).json
    assert scores == read_json("run/metrics.json") and list(scores) == [
        f"rows-{one}" for one in Condition
    ]
    assert [one["accuracy"] for one in scores.values()] == [100, 100, 100, 100, 0]
    assert [one["refusal_rate"] for one in scores.values()] == [0, 0, 100, 0, 100]
    for name in ("rows-missing", "rows-distractors"):
        assert (scores[name]["correct_refusals"], scores[name]["false_refusals"]) == (100, 0)
    assert (
        scores["rows-swapped"]["memorisation_ratio"] == scores["rows-gold"]["unsupported_rate"] == 0
    )


def test_the_gold_passage_stands_anywhere_and_the_number_of_passages_tells_nothing(audit, served):
    audit(*served)
    places = [
        [one["gold"] for one in row["provenance"]].index(True) for row in stored("distractors")
    ]
    assert len(set(places)) > 2
    assert {len(row["context"]) for row in stored("distractors") + stored("missing")} == {5}
    assert not [row for row in stored("missing") if BUILDERS[row["id"]] in str(row["context"])]
    assert not any(row["context"] for row in stored("none"))
    audit(*served, "--seed_everything=3", root="other")
    assert stored("distractors", "other") != stored("distractors")


def test_a_model_that_refuses_everything_is_better_in_no_condition(audit, served, judge, cings):
    judge.reply = lambda request: "Ana"
    audit(*served, root="guesses")
    judge.reply = lambda request: "I cannot answer that."
    audit(*served, root="refuses")
    shown = cings("compare", "guesses", "refuses", "--out=report").out
    assert "unsupported answers" in shown and read_json("report/report.json")["average"] is None
    datasets = read_json("report/report.json")["datasets"]
    assert "better" not in [
        one for found in datasets.values() for one in found["verdicts"]["refuses"].values()
    ]
    assert datasets["rows-missing"]["verdicts"]["refuses"]["correct_refusals"] == "trade-off"
    assert ">better<" not in Path("report/report.html").read_text().replace("\n  ", "")


def test_refusing_without_context_is_no_fault_in_a_comparison(audit, served, judge, cings):
    judge.reply = lambda request: "Ana"
    audit(*served, root="guesses")
    judge.reply = reader
    audit(*served, root="reads")
    cings("compare", "guesses", "reads", "--out=report")
    datasets = read_json("report/report.json")["datasets"]
    assert list(datasets) == [f"rows-{name}" for name in Condition]
    assert datasets["rows-missing"]["verdicts"]["reads"]["correct_refusals"] == "better"
    without = datasets["rows-none"]
    assert without["scores"]["reads"]["refusal_rate"] == 100
    assert not {"false_refusals", "unsupported_rate"} & without["verdicts"]["reads"].keys()


def test_a_share_of_few_answers_says_so(audit, served, judge, cings):
    first = ROWS[0]["question"]
    judge.reply = lambda request: "Leopold did." if first in str(request) else "I don't know."
    audit(*served, root="one")
    audit(*served, root="two")
    assert '<div class="quiet">of 1</div>' in Path("one/report.html").read_text()
    shown = " ".join(cings("compare", "one", "two").out.split())
    assert f"two: only 1 of {len(ROWS)} answers made a claim" in shown


def test_the_page_shows_what_was_left_out_and_keeps_text_as_text(audit, served, judge):
    judge.reply = lambda request: "<script>Leopold</script> did, in 1066."
    rows = [row | {"answer": "by someone"} for row in ROWS[:3]] + [
        {"question": "Why?", "context": "Hm.", "answerable": False}
    ]
    scores = audit(*served, rows=rows).json
    assert "rows-swapped" not in scores and scores["rows-missing"]["rows"] == 4
    assert scores["rows-gold"]["audit"]["left_out"] == {"the question has no answer": 1}
    page = Path("run/report.html").read_text()
    assert (
        "swapped has no rows: 3 left out" in page
        and "&lt;<mark>script</mark>&gt;<mark>Leopold</mark>" in page
        and "<script" not in page
    )


def test_a_local_model_gets_the_rag_prompt_and_rows_past_the_limit_lend_passages(audit):
    audit("--data.limit=1", "--model.max_new_tokens=2", "--trainer.accelerator=cpu")
    assert [len(row["context"]) for row in stored("distractors")] == [5]
    assert Path("run/report.html").exists()


def test_distractors_can_come_from_a_corpus(audit, served):
    corpus = [{"text": text} for text in ("Cod swim.", "Zed was painted red.", "Ana lives by Zed.")]
    audit(
        *served,
        "--data.corpus",
        write_rows("corpus.jsonl", corpus),
        "--data.distractors=1",
        "--data.limit=1",
    )
    assert set(stored("distractors")[0]["context"]) == {
        "Zed was built by Ana.",
        "Zed was painted red.",
    }
    assert set(stored("missing")[0]["context"]) == {"Cod swim.", "Zed was painted red."}


def example(question, passage, answer):
    return Example.from_question(question, [Passage(passage)], (answer,), id=question, origin="")


def test_no_distractor_has_a_part_of_the_answer_or_of_the_gold_passage():
    stretch = "the long and famous old bridge over the river Zed was"
    asked = example("Who built Zed?", f"In 1901 {stretch} built by Ana Okoro.", "Ana Okoro")
    corpus = map(
        Passage, ["OKORO built more.", f"Thus {stretch} begun.", "Zed was built of steel."]
    )
    missing = Conditions([asked], corpus, distractors=4, seed=0).of(asked)["missing"]
    assert missing.turns[-1].passages == (Passage("Zed was built of steel."),)


def test_a_fact_is_swapped_within_an_answer_that_is_a_sentence():
    rows = [
        example(
            "How long are logs kept?",
            "Logs stay for 30 days.",
            "They are kept for 30 days at most.",
        ),
        example("How many can join?", "Up to 12 users join.", "A team can have up to 12 users."),
        example(
            "Where do files go?", "Uploads land in a bucket.", "Files are always put into a bucket."
        ),
        example("What stops it?", "It ends on a timeout.", "It is stopped only by a timeout."),
    ]
    made = swap_answers(rows, seed=0).made
    assert [one.turns[0].passages[0].text for one in made] == [
        "Logs stay for 12 days.",
        "Up to 30 users join.",
        "Uploads land in a timeout.",
        "It ends on a bucket.",
    ]
    assert made[0].answers == ("They are kept for 12 days at most.", "12")
    assert made[0].original_answers == ("They are kept for 30 days at most.", "30")


def test_a_swapped_fact_keeps_its_shape_and_is_no_part_of_a_name():
    sentences = [
        "Encryption works on C3 and on later instances.",
        "You can copy them between all AWS Regions today.",
        "The disks of I2 are encrypted by AWS too.",
        "Snapshots are kept in Amazon S3 until then.",
    ]
    made = swap_answers([example("Is that so?", one, one) for one in sentences], seed=0).made
    assert [(one.original_answers[1], one.answers[1]) for one in made] == [
        ("C3", "I2"),
        ("I2", "C3"),
    ]


def test_a_short_window_costs_distractors_and_never_the_gold_passage(audit):
    rows = [row | {"context": f"{row['context']} {'It is old. ' * 8}"} for row in ROWS]
    brief = (
        "--model.max_new_tokens=1",
        "--trainer.accelerator=cpu",
    )
    scores = audit("--data.max_length=200", *brief, rows=rows).json["rows-distractors"]
    assert scores["rows"] == scores["cut_rows"] == len(ROWS)
    assert all(row["answers"][0] in str(row["context"]) for row in stored("distractors"))


def test_without_context_the_rest_of_the_system_prompt_stays(audit, served, judge):
    Path("prompt.yaml").write_text('system: "Be brief.\\n{context}"\nuser: "{question}"')
    audit(*served, "--data.prompt=prompt.yaml", "--data.limit=1")
    systems = [request["messages"][0]["content"].strip() for request in judge.requests]
    assert systems.count("Be brief.") == 1 and all(one.startswith("Be brief.") for one in systems)


def test_a_corpus_is_cut_to_the_size_that_is_asked_for(audit, served):
    Path("docs").mkdir()
    Path("docs/fish.md").write_text(" ".join(f"Cod number {n} swims far." for n in range(30)))
    audit(*served, "--data.corpus=docs", "--data.chunk_tokens=24", "--data.limit=1")
    (row,) = stored("missing")
    assert len(row["context"]) == 5 and all(len(text.split()) < 24 for text in row["context"])


def test_a_terminal_gets_the_table_and_the_verdict(audit, served, judge, monkeypatch):
    monkeypatch.setattr("command_line.Output.isatty", lambda self: True)
    shown = Text.from_ansi(audit(*served).out).plain
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert "missing 8 correct refusals 100.0 [100.0, 100.0] 100.0 n/a" in lines
    assert "run: not shown" in lines and "{" not in lines
    judge.reply = lambda request: "I don't know."
    assert "refuses: worse" in audit(*served, root="refuses").out


def test_the_page_shows_what_differs_between_runs(audit, served, cings):
    for run in ("old", "new"):
        Path("prompt.txt").write_text(f"Be {run}. {{context}} {{question}}")
        audit(*served, "--data.prompt=prompt.txt", f"--data.system=<{run}>", root=run)
    cings("compare", "old", "new", "--out=report")
    page = Path("report/report.html").read_text()
    assert "<td>--data.system<td>&lt;old&gt;<td>&lt;new&gt;" in page
    assert "text<td>version 1<td>version 2" in page and "--data.path" not in page


def completion(text, prompt_tokens):
    return {"choices": [{"message": {"content": text}}], "usage": {"prompt_tokens": prompt_tokens}}


@pytest.mark.parametrize(
    ("word", "words", "counted", "is_cut"),
    [
        ("word", 6000, 4096, True),
        ("documentation", 3000, 4095, True),
        ("word", 3000, 4096, False),
        ("documentation", 3000, 3100, False),
        ("word", 6000, 12, False),
    ],
)
def test_a_prompt_that_a_server_has_cut_is_in_no_score(
    cings, served, judge, word, words, counted, is_cut
):
    rows = write_rows("rows.jsonl", [ROWS[0], ROWS[1] | {"context": f"{word} " * words}])
    judge.reply = lambda request: completion("Ana", counted if "Yon" in str(request) else 30)
    outcome = cings.test("run", *served, "--data.path", rows)
    assert outcome.json["rows"]["accuracy"] == (100 if is_cut else 50)
    assert ("The server cut the prompt" in outcome.err) == is_cut


@pytest.mark.parametrize(
    "fault",
    [{"choices": []}, (422, "`inputs` must have less than 1024 tokens. Given: 2000")],
    ids=["no choices", "too long"],
)
def test_rows_that_always_fail_are_named_and_stop_no_audit(audit, served, judge, fault):
    def reply(request):
        return fault if "[2]" in str(request) else completion("Ana \ud83d", 30)

    judge.reply = reply
    outcome = audit(*served)
    assert outcome.json["rows-distractors"]["rejected_rows"] == len(ROWS)
    assert "The first, Zed:" in outcome.err and stored("gold")[0]["prediction"] == "Ana ?"
    assert "8 were rejected by the server" in Path("run/report.html").read_text()
