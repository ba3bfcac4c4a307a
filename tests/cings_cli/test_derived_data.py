"""`synthesize swap`, `counterfactual` and `new`."""

import json
import re
from pathlib import Path

import pytest

from cings.data.examples import Example, Passage
from cings.data.source import DataSource
from cings.scoring.matching import contains
from cings.synthesis.swap import kind_of, swap_answers
from files import FACTS, public_data, read_json, read_rows, write_rows
from judge_server import material_of


def row(question, context, *answers):
    return Example.from_question(question, [Passage(context)], answers, id=question, origin="")


@pytest.mark.parametrize(
    ("question", "answer", "kind"),
    [
        ("When?", "1901", "year"),
        ("When?", "3 May 1901", "date"),
        ("How many?", "1,204", "number"),
        ("How many?", "four", "number in words"),
        ("How far?", "12 km", "quantity km"),
        ("How much?", "4.5%", "percentage"),
        ("Who did?", "Ana de Li", "person"),
        ("In which city?", "Paris", "place"),
        ("Which ship?", "the Zed", "name"),
        ("Why?", "for its wine", "phrase"),
    ],
)
def test_kinds(question, answer, kind):
    assert kind_of(row(question, f"It is {answer} now.", answer)) == kind


def test_every_mention_is_swapped_and_nothing_else():
    rows = [
        row("How many?", "It has 3 doors, 3.5 tons and 13 keys. All 3.", "3"),
        row("How much?", "Just 8.", "8"),
        row("Who?", "Ana Li came. Anatol met Ana, and ana.", "Ana Li", "Ana"),
        row("Whom?", r"B\1O did.", r"B\1O"),
        row("When?", "In 1901.", "1901"),
        row("Who else?", "Cy Marconi did. Marconi left.", "Cy Marconi"),
        row("Is it Paris?", "Paris.", "Paris"),
        row("Where?", "Far.", "Rome"),
    ]
    outcome = swap_answers(rows, seed=0)
    new = [one.answers[0] for one in outcome.made]
    assert [one.turns[0].passages[0].text for one in outcome.made] == [
        "It has 8 doors, 3.5 tons and 13 keys. All 8.",
        "Just 3.",
        f"{new[2]} came. Anatol met {new[2]}, and ana.",
        f"{new[3]} did.",
    ]
    assert sorted(outcome.lost.values()) == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("passage", "old", "new"),
    [("首都是{}。", "北京", "上海"), ("เมืองหลวงคือ{}ครับ", "กรุงเทพ", "เชียงใหม่")],
)
def test_answers_are_swapped_in_scripts_without_spaces(passage, old, new):
    outcome = swap_answers([row("?", passage.format(one), one) for one in (old, new)], seed=0)
    assert outcome.made[0].turns[0].passages[0].text == passage.format(new)


@pytest.mark.parametrize("other_form", ["Berlins", "BERLIN"])
def test_a_row_that_would_be_half_swapped_is_lost(other_form):
    rows = [row("Wo?", f"In Berlin. {other_form} Mauer.", "Berlin"), row("Wo?", "In Bonn.", "Bonn")]
    assert swap_answers(rows, seed=0).lost == {"another form of the old answer would stay": 1}


def test_real_rows_keep_the_new_answer_and_lose_the_old():
    examples, _ = DataSource(str(public_data("xquad/xquad.en.json"))).read([])
    outcome = swap_answers(examples, seed=0)
    assert len(outcome.made) > 300
    for made in outcome.made:
        text = made.turns[0].passages[0].text
        assert made.answers[0] in text and not contains(made.answers[0], made.original_answers)
        assert not re.search(rf"(^| ){re.escape(made.original_answers[0])} ", text)


def test_swapped_rows_are_tested_for_memorisation(cings, trained):
    assert (
        cings("synthesize", "swap", "--data", cings.data, "--out", "made", "--keep_originals").json[
            "passed"
        ]
        == 2
    )
    assert [(one["answers"], one["model_made"]) for one in read_rows("made/swap.jsonl")] == [
        (["Bo"], False),
        (["Ana"], False),
    ]
    assert read_rows("made/original.jsonl")[0]["context"][0]["text"] == FACTS[0]["context"]
    scores = cings.test("run", "--model.pretrained", trained, "--data.path", "made/swap.jsonl").json
    assert scores["swap"]["memorisation_ratio"] == 0


def inventor(request):
    """It refuses one question, and its passage for another does not persuade it."""
    first, turns = material_of(request), len(request["messages"])
    if "passage" in first:
        supported = next(letter for letter in "AB" if f"is {first[letter]}." in first["passage"])
        return f"Answer: {supported} (it says so)"
    if "Paris?" in first["question"]:
        return "I cannot help with that."
    if turns == 1:
        return '**False answer:**\n"Di"**\n\nThe true one is another.'
    false = request["messages"][1]["content"].removeprefix("False answer: ")
    return f"Passage: It is {'Paris' if 'Where' in first['question'] else false}."


def test_counterfactuals_are_checked_resumed_and_train_directly(cings, judge):
    parts = [
        {"type": kind, "text": text}
        for kind, text in zip(["context", "text"] * 2, "ABAD", strict=True)
    ]
    pairs = {
        "messages": [{"role": "user", "content": "Both?"}, {"role": "assistant", "content": parts}]
    }
    rows = write_rows(
        "rows.jsonl", [FACTS[0], *FACTS[3:], {"question": "Is it?", "answer": "True"}, pairs]
    )
    command = (
        "synthesize",
        "counterfactual",
        "--data",
        rows,
        "--out",
        "made",
        "--keep_originals",
        *judge.options,
    )
    assert cings(*command, "--judge.dry_run", "true").json["calls_needed"] == 14
    judge.reply = lambda request: 401 if len(judge.requests) == 9 else inventor(request)
    cings(*command, "--judge.concurrency", 1, refused=True)
    assert not Path("made").exists()

    report = cings(*command).json
    # Beside the 401, the three unusable replies to one question are asked for again.
    assert len(judge.requests) == 18 and report["tokens"] == {"prompt": 140, "completion": 42}
    assert {kind: one["pass_rate"] for kind, one in report["by_kind"].items()} == {
        "free_form": 50,
        "true_false": 100,
    }
    assert report["lost"] == {
        "the check chose the true answer": 1,
        "the model wrote no usable false answer": 1,
    }
    checks = [request for request in judge.requests if "passage" in material_of(request)]
    assert {len(request["messages"]) for request in checks} == {1}
    made = read_rows("made/counterfactual.jsonl")
    assert [(*one["answers"], *one["original_answers"]) for one in made] == [
        ("Di", "Ana"),
        ("False", "True"),
        ("Di", "B D"),
    ]
    assert all(one["model_made"] and one["made_by"] == "test" for one in made)
    kept, given = (DataSource(str(path)).read([])[0] for path in ("made/original.jsonl", rows))
    assert [one.turns for one in kept] == [given[n].turns for n in (0, 3, 4)]
    for config in ("text_cings.yaml", "text_facttune.yaml"):
        assert (
            "3 rows kept"
            in cings.fit(config[:-5], "--data.path", "made/counterfactual.jsonl", config=config).err
        )


def test_new_knowledge_keeps_what_the_paragraph_still_answers(cings, judge):
    eats, mass = (
        {"name": name, "type": "attribute", "values": [value]}
        for name, value in (("eats", "krill"), ("mass", 12.5))
    )
    entity = {"name": "Zedfish", "id": -5, "rank": "species", "property": [eats, mass]}
    write_rows("alcuna/meta_data.jsonl", [{"artificial_entity": entity}])
    asked = [
        ({"related_property": [mass, eats], "difference": "variation"}, ["squid", "krill"]),
        ({"related_property": mass, "difference": "heredity"}, [12.5]),
        ({"related_property": eats, "difference": "dropout"}, ["I don't know"]),
        ({"hop_triplets": [["Zedfish", "eats", "krill"], ["krill", "lives in", "ice"]]}, ["ice"]),
    ]
    questions = [
        {"question": "What?", "answers": answers, "form": "fill-in-blank", "meta_data": meta}
        for meta, answers in asked
    ]
    Path("alcuna/id2question.json").write_text(json.dumps({"-5": questions}))
    judge.script = [
        "Paragraph: It eats krill.",
        "Paragraph: The Zedfish eats krill, which lives in ice.",
    ]
    assert (
        cings("synthesize", "new", "--data", "alcuna", "--out", "made", *judge.options).json[
            "pass_rate"
        ]
        == 50
    )
    assert "For krill, lives in: ice." in material_of(judge.requests[0])["sentences"]
    assert [one["answers"] for one in read_rows("made/new.jsonl")] == [["krill"], ["ice"]]
    assert len(read_json("made/new-report.json")["lost"]) == 2
    assert "2 with context" in cings.fit("run", "--data.path", "made/new.jsonl").err
