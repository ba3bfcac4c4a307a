"""`synthesize rag` and `synthesize pairs`, and training on their rows."""

import json
import re
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file

from cings.data.examples import Example, Passage
from cings.synthesis.rag_mix import SHARES, RagMix
from command_line import curves, weights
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
FACTS = {
    "When was ship S{} launched?": "Ship S{} was launched in {}.",
    "How many berths has ship S{}?": "Ship S{} has {} berths.",
    "How many tons does ship S{} carry?": "Ship S{} can carry {} tons.",
    "How many miles has ship S{} sailed?": "Ship S{} has sailed {} miles.",
}


def ships(count):
    """Four questions about each passage, and no answer in two places."""
    rows = []
    for ship in range(count):
        values = [1000 + 4 * ship + n for n in range(4)]
        stated = zip(FACTS.values(), values, strict=True)
        context = " ".join(sentence.format(ship, value) for sentence, value in stated)
        for question, value in zip(FACTS, values, strict=True):
            asked = {"question": question.format(ship), "answer": str(value)}
            rows.append({"id": f"s{value}", "context": context, **asked})
    return rows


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
        found[row["id"].rpartition("-")[2]].append(row | {"source": row["id"].partition("-")[0]})
    return found


def texts(row):
    return [one["text"] for one in row.get("context", ())]


def test_contexts_are_shared_and_each_condition_has_its_share(made):
    write_rows("rows.jsonl", sources := ships(100))
    assert made().json["shares"] == pytest.approx(SHARES, abs=0.015)
    rows = by_kind()
    answered = [*rows["gold"], *rows["distractors"], *rows["swapped"]]
    given_ones = [row["source"] for row in answered if "yes_no" not in row["id"]]
    assert sorted(given_ones) == sorted(row["id"] for row in sources)
    contexts = Counter(json.dumps(texts(row)) for row in answered + rows["missing"])
    assert contexts.total() > 8 * len(contexts) and max(contexts.values()) <= 40
    assert all(
        (row["answerable"], row["response"]) == (False, "I don't know.") for row in rows["missing"]
    )
    assert {[one["gold"] for one in row["context"]].index(True) for row in answered} == {
        0,
        1,
        2,
        3,
        4,
    }
    # Neither the number of passages nor the wording may give a refusal away.
    for tell in (lambda row: len(texts(row)), lambda row: row["question"][-1].strip("0123456789")):
        assert set(map(tell, rows["missing"])) == set(map(tell, answered))


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(4, 30), st.integers(1, 5), st.sampled_from([None, 150]))
def test_every_label_is_true_of_its_context(seed, count, distractors, wanted):
    examples = [
        Example.from_question(
            row["question"], [Passage(row["context"])], (row["answer"],), id=row["id"], origin=""
        )
        for row in ships(count)
    ]
    rows = RagMix({}, wanted, distractors, seed=seed).made_from(examples, []).made
    assert len({row.id for row in rows}) == len(rows) == (wanted or len(rows))
    groups = defaultdict(set)
    for row in (row for row in rows if row.has_context):
        (turn,), context = row.turns, " ".join(map(str, row.turns[0].passages))
        assert len(turn.passages) <= distractors + 1
        ship = re.search(r"\b[Ss](\d+)", turn.question)[1]
        if "yes_no" in row.id:
            claim = re.search(r"(launched in|carry) \d+", turn.question)[0]
            is_true = bool(re.search(rf"S{ship} (was|can) {claim}", context))
            assert is_true == (row.answers == ("Yes",))
            continue
        sentence = list(FACTS.values())[int(row.id[1:5]) % 4]
        stated = re.findall(sentence.format(ship, r"(\d+)"), context)
        assert stated == list(row.answers) and all(one in turn.response for one in stated)
        groups[row.id[:5]] |= {row.split_group} if row.answerable else set()
    assert all(len(own) <= 1 for own in groups.values())  # No held-out answer is trained on.


def test_long_answers_yes_and_no_and_chat_come_without_a_second_file(made):
    write_rows("rows.jsonl", ships(100))
    made()
    rows = by_kind()
    replies = [row.get("response", "") for row in rows["gold"] + rows["distractors"]]
    openings = Counter(reply.split(" ")[0] for reply in replies)
    assert 0.15 < openings["Ship"] / len(replies) < 0.3
    assert openings["Yes."] > 10 and abs(openings["Yes."] - openings["No."]) <= 1
    assert rows["none"] and all(row["model_made"] for row in rows["none"])
    assert not [row for row in rows["none"] if "ship" in row["question"] or texts(row)]


def test_a_passage_that_settles_a_yes_or_no_question_is_no_distractor_for_it(made):
    asked = {"question": "Does Zed6 support IPv6?", "context": "Zed6 runs on any network."}
    others = ["Zed6 supports IPv6.", "IPv6 came to Zed6 last year.", "Cod swim."]
    write_rows("rows.jsonl", [asked | {"answer": "Yes"}, *ROWS[:3]])
    write_rows("corpus.jsonl", [{"text": text} for text in others])
    made("--corpus=corpus.jsonl", "--rows=40", "--shares={missing: 0.6}")
    refused = [row for row in by_kind()["missing"] if "zed6" in row["question"].lower()]
    assert refused and not [row for row in refused if "Zed6" in " ".join(texts(row))]


def test_a_footer_that_all_passages_share_changes_nothing(made):
    footer = (
        " Copyright by the makers of this guide, who keep all rights to it and to its pictures."
    )
    write_rows("rows.jsonl", [row | {"context": row["context"] + footer} for row in ROWS])
    assert made().json["shares"] == pytest.approx(SHARES, abs=0.05)


def test_rows_that_cannot_teach_refusals_are_not_written(made):
    write_rows("rows.jsonl", ships(1))
    assert "No row suits `" in made("--seed=1", refused=True).err and not Path("out").exists()


def test_a_context_does_not_answer_one_question_in_two_ways(made):
    write_rows(
        "rows.jsonl", [row | {"question": "When did it open?"} for row in ROWS[:8]] + ships(8)
    )
    made("--rows=200")
    rows = [row for row in read_rows("out/rag.jsonl") if "did it open" in row["question"]]
    said = defaultdict(set)
    for row in rows:
        said[tuple(texts(row))].add(tuple(row.get("answers", ())))
    assert said and all(len(answers) == 1 for answers in said.values())


def test_the_seed_decides_the_rows(made):
    files = [(made(f"--seed={seed}"), Path("out/rag.jsonl").read_text())[1] for seed in (1, 1, 2)]
    assert files[0] == files[1] != files[2]


@given(st.dictionaries(st.sampled_from(list(SHARES)), st.floats(0, 0.25), max_size=4))
def test_stated_shares_are_kept_and_all_add_up(shares):
    found = RagMix(shares).all_shares
    assert sum(found.values()) == pytest.approx(1, abs=1e-5) and shares.items() <= found.items()


@pytest.mark.parametrize("condition", ["gold", "distractors", "swapped", "missing"])
def test_one_condition_can_have_all_the_rows(made, condition):
    assert made(f"--shares={{{condition}: 1}}").json["shares"] == {condition: 1}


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
    hopeless = {"id": "u", "question": "Why is town T0 old?", "answerable": False}
    write_rows(
        "rows.jsonl", [ROWS[0] | {"ctxs": found}, hopeless | {"context": ROWS[0]["context"]}]
    )
    chat = write_rows("chat.jsonl", [{"prompt": "Hello", "response": "Hi."}])
    shares = "--shares={none: 0.34, missing: 0.33, distractors: 0.33}"
    made("--chat", chat, "--distractors=1", "--refusal=No idea.", shares)
    (none,), (missing,), (among,) = map(by_kind().get, ("none", "missing", "distractors"))
    assert (none["question"], none["model_made"]) == ("Hello", False)
    assert (missing["source"], missing["response"]) == ("u", "No idea.")
    assert set(texts(among)) == {ROWS[0]["context"], "Ferries cross."} and "ctxs" not in among


def test_citations_point_at_the_gold_passage(made):
    made("--citations")
    rows = by_kind()
    for row in rows["distractors"]:
        (number,) = (n for n, one in enumerate(row["context"], start=1) if one["gold"])
        assert set(re.findall(r"\[(\d)]", row["response"])) == {str(number)}
    assert {row["response"] for row in rows["missing"]} == {"I don't know."}


def test_a_shortened_passage_keeps_its_answer(made):
    assert "40 of 40 rows are shortened" in made("--shorten", "--chunk_tokens=16").err
    assert {texts(row)[0].split()[0] for row in by_kind()["gold"]} == {"Bridge"}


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
    options = (
        "--data.path=out/rag.jsonl",
        "--data.validation_size=0.3",
        "--data.global_batch_size=40",
    )
    options += ("--model.max_new_tokens=6",)
    said = cings.fit("run", *method, *options, config="text_rag.yaml").err
    assert curves("run")["val/correct_refusals"][-1] < 10 and "val/false_refusals" in curves("run")
    assert said.count("held-out questions that have no answer") == 1
    assert "are computed" in said and Path("run/export/refusals.json").exists()


def test_the_recipe_leaves_the_embeddings_alone(made, cings, trained):
    made()
    options = ("--data.path=out/rag.jsonl", "--data.validation_size=0", "--trainer.max_steps=2")
    options += ("--model.pretrained", trained)
    assert "as it has learnt to" in cings.fit("run", *options, config="text_rag.yaml").err
    cings("export", "--model=run/checkpoints/last.ckpt", "--out=again/export")
    before = load_file(trained / "model.safetensors")
    for after in map(weights, ("run", "again")):
        same = {name for name, weight in after.items() if weight.equal(before[name])}
        assert same == {name for name in before if "embed_tokens" in name or "lm_head" in name}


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
