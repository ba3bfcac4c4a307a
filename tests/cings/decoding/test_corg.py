from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiny
from cings.data.examples import Example, Passage
from cings.decoding.corg import Claim, Corg, Relation, organise, relate
from files import read_rows, write_rows

QUESTION = "Who built Zed?"
SHIP, BRIDGE = Claim.of(QUESTION, "Zed (ship)", "Ana"), Claim.of(QUESTION, "The Zed Bridge", "Bo")


@pytest.mark.parametrize(
    ("subject", "answer", "relation"),
    [
        ("Zed, a ship", "Ana Li.", Relation.DUPLICATED),
        ("Zed (ship)", "Anatol", Relation.COUNTERFACTUAL),
        ("Zed (ship)", "", Relation.COUNTERFACTUAL),
        ("Zed", "Ana", Relation.AMBIGUOUS),
        ("Zed", "Cy", Relation.COUNTERFACTUAL),
        ("Zed (bridge)", "Ana", Relation.DISTRACTING),
    ],
)
def test_relations(subject, answer, relation):
    other = Claim.of(QUESTION, subject, answer)
    assert relate(SHIP, other) == relate(other, SHIP) == relation


def test_repeats_and_vague_passages_go_and_contradictions_part():
    vague, false = Claim.of(QUESTION, "Zed", "Ana"), Claim.of(QUESTION, "Zed (ship)", "Cy")
    assert organise([vague, SHIP, false, BRIDGE, SHIP]) == [[1, 3], [2]]


claims = st.builds(
    Claim, st.frozensets(st.sampled_from("xy")), st.sampled_from(["ana", "bo", "cy"])
)


@given(st.lists(claims, min_size=1, max_size=8))
def test_no_answer_is_lost_and_no_group_conflicts(given_claims):
    groups = organise(given_claims)
    kept = [given_claims[n] for group in groups for n in group]
    assert len(set(kept)) == len(kept)
    assert {claim.answer for claim in kept} == {claim.answer for claim in given_claims}
    assert set(kept) >= {claim for claim in given_claims if claim.descriptor}
    for group in groups:
        for pair in combinations(group, 2):
            assert relate(*(given_claims[n] for n in pair)) == Relation.DISTRACTING


def test_a_batch_equals_its_rows_alone():
    generator = tiny.generator()
    texts = ["Zed was built by Ana.", "Zed was built by Bo.", "Paris is in France.", "Cy Di"]
    titled = [Passage(text, f"Zed ({kind})") for text, kind in zip(texts, "xxyz", strict=True)]
    contexts = [titled, [], list(map(Passage, texts)), titled[:1], titled[2:]]
    prompts = [
        generator.prompt(Example.from_question(QUESTION, passages, id="1", origin=""))
        for passages in contexts
    ]
    found = Corg()(generator, prompts)
    assert found == [Corg()(generator, [prompt])[0] for prompt in prompts]
    assert [found[1], found[3]] == generator.greedy([prompts[1], prompts[3]])
    assert found[0].decoding == {"groups": [[1, 3, 4], [2]]}


def test_both_sides_of_a_contradiction_are_answered(cings):
    texts = ["Zed was built by Ana.", "Zed was built by Ana.!", "Zed was built by Bo."]
    lessons = [
        {"question": QUESTION, "context": {"title": "Zed", "text": text}, "answer": answer}
        for text, answer in zip(texts, ["Ana", "Ana", "Bo"], strict=True)
    ]
    cings.overfit("run", "--data.path", write_rows("train.jsonl", lessons))
    row = {"question": QUESTION, "context": [one["context"] for one in lessons], "answer": "Bo"}
    data = ("--data.path", write_rows("rows.jsonl", [row]), "--model.pretrained", "run/export")
    cings.test("run", *data, "--model.decoder", "corg")
    (answer,) = read_rows("run/eval/rows/predictions.jsonl")
    assert (answer["prediction"], answer["decoding"]) == ("Ana\nBo", {"groups": [[1], [3]]})
