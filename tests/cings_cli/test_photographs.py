"""`synthesize photographs`: rows by rule from captions and labels, split by photograph."""

import random
import shutil
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

from cings.benchmarks.chair import named_objects
from files import read_json, read_rows, write_rows

THINGS = ["dog", "ball", "kite", "apple", "dining table", "boat"]
HELD_OUT = ("--validation_images", 5, "--test_images", 15)


@pytest.fixture
def truth():
    """Two files, one of labels and one of captions, and what each of their photographs shows."""
    chance, shown = random.Random(0), {}
    for kind in ("labels", "captions"):
        Path("in", kind).mkdir(parents=True)
        rows = []
        for number in range(80):
            Image.new("RGB", (8, 8), (number, len(kind), 0)).save(f"in/{kind}/{number}.png")
            one, other = shown[f"{kind}/{number}.png"] = chance.sample(THINGS, 2)
            captions = [f"A {one} with a {other} .", f"Two {other}s and a {one} ."]
            content = {"objects": [one, other]} if kind == "labels" else {"captions": captions}
            rows.append({"image": f"{number}.png", **content})
        write_rows(f"in/{kind}/rows.jsonl", rows)
    return shown


def synthesize(cings, *options, **how):
    files = ("in/labels/rows.jsonl", "in/captions/rows.jsonl")
    return cings("synthesize", "photographs", "--data", *files, "--out", "out", *options, **how)


def asked(text):
    return text.partition("Is there ")[2].partition(" in the image")[0].partition(" ")[2]


def test_every_answer_is_true_and_no_object_hints_at_it(cings, truth):
    synthesize(cings, *HELD_OUT)
    trained = [
        (row["image"], asked(question["value"]), answer["value"] == "Yes")
        for row in read_json("out/train/conversations.json")
        for question, answer in zip(*[iter(row["conversations"])] * 2, strict=True)
        if asked(question["value"])
    ]
    paired, *pope = (
        [(row["image"], asked(row["text"]), row["label"] == "yes") for row in read_rows(file)]
        for file in ("out/test/paired.jsonl", *Path("out/test/pope").iterdir())
    )
    for rows in (trained, paired, *pope):
        assert len(rows) >= 60
        assert all((thing in truth[image]) == is_yes for image, thing, is_yes in rows)
    yes, no = (Counter(thing for _, thing, is_yes in paired if is_yes == side) for side in (1, 0))
    assert yes == no and set(yes) == set(THINGS)
    assert [2 * sum(is_yes for *_, is_yes in rows) for rows in pope] == [60, 60, 60]


def test_no_photograph_is_in_two_parts_even_under_another_name(cings, truth):
    shutil.copy("in/labels/0.png", "in/captions/7.png")
    printed = synthesize(cings, *HELD_OUT).err
    assert "1 rows repeat a photograph of an earlier file" in printed
    assert f"--data.images {Path('in').resolve()}" in printed
    train = {row["image"] for row in read_json("out/train/conversations.json")}
    validation, test = (
        {row["image"] for row in read_rows(f"out/{part}/paired.jsonl")}
        for part in ("validation", "test")
    )
    assert (len(train), len(validation), len(test)) == (119, 10, 30)
    assert len(train | validation | test) == 159
    assert {row["image"] for row in read_json("out/train/captions.json")} < train


def test_a_typed_table_with_a_row_for_each_caption_gives_the_same_rows(cings, truth):
    rows = [row | {"captions": ["One.", "Two."]} for row in read_rows("in/labels/rows.jsonl")]
    write_rows("in/labels/rows.jsonl", rows)
    lines = [
        f'{row["image"]},{caption},"{", ".join(row["objects"]).title()}."'
        for row in rows
        for caption in row["captions"]
    ]
    Path("in/labels/rows.csv").write_text("\n".join(["Image,Caption,Objects", *lines]))
    made = []
    for kind in ("jsonl", "csv"):
        cings(
            "synthesize", "photographs", f"--data=in/labels/rows.{kind}", "--out", kind, *HELD_OUT
        )
        made.append(
            {one.relative_to(kind): one.read_bytes() for one in Path(kind).rglob("*.json*")}
        )
    assert made[0] == made[1] != {}


def test_the_rows_train_and_test_a_vlm(cings, stage_two, truth):
    synthesize(cings, *HELD_OUT)
    images = ("--data.images", "in", "--data.limit", 6)
    stage_two.fit("run", "--data.path", "out/train/conversations.json", *images)
    for rows, format in (("pope", "pope"), ("paired.jsonl", "pope"), ("objects.jsonl", "chair")):
        options = ("--data.path", f"out/test/{rows}", "--data.format", format, *images)
        (scores,) = stage_two.test("run", *options).json.values()
        assert scores["rows"] == 6


def test_captions_are_scored_by_the_objects_that_they_invent(cings, truth):
    synthesize(cings, *HELD_OUT)
    rows = read_rows("out/test/objects.jsonl")
    assert len(rows) == 15
    assert all(set(row["present"]) == set(truth[row["image"]]) for row in rows)
    captions = [f"Two {row['present'][0]}s." for row in rows]
    captions[0] += f" Also a {rows[0]['absent'][0].upper()}, and a zebra."
    answers = [{"question_id": n, "text": text} for n, text in enumerate(captions, start=1)]
    write_rows("answers.jsonl", answers)
    files = ("--predictions", "answers.jsonl", "--references", "out/test/objects.jsonl")
    scores = cings("score", "--task", "chair", *files).json
    assert [scores[key] for key in ("chair", "hal", "cover")] == [100 / 16, 100 / 15, 50]

    typed = (
        f'{row["question_id"]}.0,{row["image"]},"{", ".join(row["present"]).title()}",'
        + "; ".join(row["absent"])
        for row in rows
    )
    Path("typed.csv").write_text("\n".join(["question_id,image,Present,Absent", *typed]))
    assert cings("score", "--task", "chair", *files[:3], "typed.csv").json == scores


@pytest.mark.parametrize(
    ("caption", "named"),
    [
        ("A hot dog on a dining-table.", {"hot dog", "dining table"}),
        ("Dogs eat a hot dog", {"dog", "hot dog"}),
        ("Two LADIES wait for buses.", {"person", "bus"}),
        ("A busy, dogged manager", set()),
    ],
)
def test_the_objects_that_a_caption_names(caption, named):
    assert named_objects(caption, ["dog", "hot dog", "dining table", "person", "bus"]) == named


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"image": "absent.png", "objects": ["dog"]}, "rows.jsonl, line 1: there is no image"),
        ({"image": "0.png", "labels": ["dog"]}, "no column 'captions' or 'caption' or 'objects'"),
        ({"image": "0.png", "objects": ["dog"]}, "which leaves none to train on"),
    ],
)
def test_refusals(cings, truth, row, message):
    write_rows("in/labels/rows.jsonl", [row])
    assert message in synthesize(cings, refused=True).err
    assert not Path("out").exists()
