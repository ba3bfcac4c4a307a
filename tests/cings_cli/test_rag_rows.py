"""`synthesize rag` and `synthesize pairs`, and training on their rows."""

from collections import Counter, defaultdict
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cings.synthesis.rag_mix import SHARES, RagMix
from command_line import curves
from files import CONFIGS, read_rows, write_rows

ROWS = [
    {
        "id": f"q{n}",
        "question": f"When did bridge B{n} open?",
        "context": f"Town T{n} is old and lies on a wide river. Bridge B{n} opened in {1800 + n}.",
        "answer": str(1800 + n),
    }
    for n in range(40)
]


@pytest.fixture
def made(cings):
    write_rows("rows.jsonl", ROWS)

    def run(*more, kind="rag", **how):
        options = ("--data=rows.jsonl", "--out=out", "--overwrite")
        return cings("synthesize", kind, *options, *more, **how)

    return run


def by_kind(name="rag"):
    found = defaultdict(list)
    for row in read_rows(f"out/{name}.jsonl"):
        source, _, kind = row["id"].rpartition("-")
        found[kind].append(row | {"source": source})
    return found


def texts(row):
    return [one["text"] for one in row.get("context", ())]


def test_each_condition_has_its_share_and_means_what_it_says(made):
    assert made("--rows=80").json["shares"] == SHARES
    rows, sources = by_kind(), {row["id"]: row for row in ROWS}
    assert set(Counter(row["source"] for own in rows.values() for row in own).values()) == {2}
    for row in rows["missing"]:
        assert (row["answerable"], row["response"]) == (False, "I don't know.")
        assert sources[row["source"]]["answer"] not in " ".join(texts(row))
    for row in rows["swapped"]:
        assert (
            row["answers"][0] in texts(row)[0] and row["original_answers"][0] not in texts(row)[0]
        )
    assert all(texts(row) == [sources[row["source"]]["context"]] for row in rows["gold"])
    assert not any(map(texts, rows["none"]))
    places = {texts(row).index(sources[row["source"]]["context"]) for row in rows["distractors"]}
    assert places >= {0, 1, 2, 3}
    # The number of passages must not give the refusal away.
    counts = {kind: {len(texts(row)) for row in own} for kind, own in rows.items()}
    assert counts["missing"] == counts["gold"] | counts["distractors"] == {1, 2, 3, 4, 5}


def test_the_seed_decides_the_rows(made):
    files = [(made(f"--seed={seed}"), Path("out/rag.jsonl").read_text())[1] for seed in (1, 1, 2)]
    assert files[0] == files[1] != files[2]


@given(
    st.dictionaries(st.sampled_from(list(SHARES)), st.floats(0, 0.25), max_size=4),
    st.integers(1, 999),
)
def test_stated_shares_are_kept_and_all_add_up(shares, rows):
    quotas = RagMix(shares).quotas(rows)
    assert sum(quotas.values()) == rows and min(quotas.values()) >= 0
    assert all(abs(quotas[name] - share * rows) <= 1.001 for name, share in shares.items())


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--shares={missing: 20}", "add up to 20"),
        ("--shares={refusal: 0.2}", "is not one of"),
        ("--shares={gold: -1}", "at least 0"),
        ("--refusal= ", "cannot be empty"),
    ],
)
def test_options_that_cannot_be_meant(made, option, cause):
    assert cause in made(option, refused=True).err and not Path("out").exists()


def test_a_share_that_cannot_be_met_is_reported(made):
    write_rows("rows.jsonl", [row | {"answer": "long ago"} for row in ROWS])
    outcome = made()
    assert "Only 0 rows suit `swapped`" in outcome.err and "swapped" not in outcome.json["shares"]


def test_chats_unanswerable_rows_and_a_retrievers_passages_come_first(made):
    found = [{"text": "Ferries cross."}, {"text": "It opened in 1800."}]
    hopeless = {"id": "u", "question": "Why?", "context": "Zed.", "answerable": False}
    write_rows("rows.jsonl", [ROWS[0] | {"ctxs": found}, hopeless])
    chat = write_rows("chat.jsonl", [{"prompt": "Hello", "response": "Hi."}])
    shares = "--shares={none: 0.34, missing: 0.33, distractors: 0.33}"
    made("--chat", chat, "--rows=3", "--distractors=1", "--refusal=No idea.", shares)
    (none,), (missing,), (among,) = map(by_kind().get, ("none", "missing", "distractors"))
    assert (none["question"], missing["question"], missing["response"]) == (
        "Hello",
        "Why?",
        "No idea.",
    )
    assert set(texts(among)) == {ROWS[0]["context"], "Ferries cross."} and "ctxs" not in among


def test_citations_and_quotations_point_at_the_gold_passage(made):
    made("--citations", "--quotations")
    rows = by_kind()
    for row in rows["distractors"]:
        (number,) = (n for n, one in enumerate(row["context"], start=1) if one["gold"])
        (year,), name = row["answers"], row["question"].split()[3]
        assert (
            row["response"] == f"<think>Bridge {name} opened in {year}.</think> {year} [{number}]"
        )
    assert all(row["response"].endswith("</think> I don't know.") for row in rows["missing"])


def test_a_shortened_passage_keeps_its_answer(made):
    assert "40 of 40 rows are shortened" in made("--shorten", "--chunk_tokens=16").err
    assert all(texts(row)[0].startswith("Bridge") for row in by_kind()["gold"])


def test_overlap_with_test_rows_is_warned_of(made, cings):
    cings("split", "--data=rows.jsonl", "--out=data")
    clean = made("--data=data/train.jsonl")
    assert clean.json["overlap"]["data/test.jsonl"]["rows"] == 8 and "overlaps" not in clean.err
    leaked = [ROWS[0] | {"context": "Other."}, ROWS[1] | {"question": "Other?"}]
    outcome = made("--test", write_rows("test.jsonl", leaked))
    assert "1 have the same question, and 1 the same gold passage" in outcome.err


@pytest.mark.parametrize("method", [(), ("--config", CONFIGS / "lora.yaml")], ids=["full", "lora"])
def test_the_recipe_trains_logs_refusals_and_warns_of_a_collapse(made, cings, method):
    made("--rows=80", "--distractors=1", "--shares={missing: 0.4}")
    options = ("--data.path=out/rag.jsonl", "--data.validation_size=0.3", "--trainer.max_steps=7")
    options += ("--data.global_batch_size=8", "--model.max_new_tokens=6")
    said = cings.fit("run", *method, *options, config="text_rag.yaml").err
    assert curves("run")["val/correct_refusals"][-1] < 10 and "val/false_refusals" in curves("run")
    assert said.count("held-out questions that have no answer") == 1


def test_pairs_from_a_models_own_answers_and_from_swaps(made, judge, cings):
    def reply(request):
        text = request["messages"][0]["content"]
        number = int(text.rpartition(" B")[2].split()[0])
        if "Town" in text:
            return {0: "I don't know.", 1: "In 1066."}.get(number, f"In {1800 + number}.")
        return {2: "in 1802", 3: "It was 1803."}.get(number, "In 1999.")

    judge.reply = reply
    options = ("--model=theirs", "--endpoint", judge.url, "--overwrite=false")
    said = made(*options, kind="pairs")
    assert list(said.json["lost"].values()) == [1, 1, 1, 1]
    assert "without_context: 40 rows" in said.err and "No row has context" not in said.err
    pairs = by_kind("pairs")
    for row in pairs["own_answers"]:
        assert (row["response"], row["rejected"]) == (f"In {row['answers'][0]}.", "In 1999.")
    for row in pairs["swapped"]:
        assert row["answers"][0] in texts(row)[0] and row["rejected"] not in texts(row)[0]
    assert [(len(own), own[0]["model_made"]) for _, own in sorted(pairs.items())] == [
        (36, True),
        (40, False),
    ]
    made(*options, kind="pairs")
    assert len(judge.requests) == 80
    briefly = ("--data.path=out/pairs.jsonl", "--data.limit=2", "--trainer.max_epochs=3")
    cings.fit("run", *briefly, config="text_context_dpo.yaml")
    assert curves("run")["train/reward_margin"][-1] > 0


def test_a_local_model_needs_no_gold_answers(made, trained):
    row = {"question": "Who built Zed?", "context": "Zed was built by Bo."}
    write_rows("rows.jsonl", [row, row | {"context": "Zed was built by Ana."}])
    made("--model", trained, "--max_new_tokens=24", kind="pairs")
    pairs = read_rows("out/pairs.jsonl")
    assert pairs and all(one["response"] in texts(one)[0] for one in pairs)
