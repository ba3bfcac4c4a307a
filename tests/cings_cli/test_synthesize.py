import re
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from files import read_json, read_rows

NAME = re.compile(r"\b[A-Z][aeiou](?:[b-z][aeiou]){2}[b-z]\b")


def test_every_answer_is_in_its_passage_and_no_test_entity_is_trained_on(cings):
    cings("synthesize", "facts", "--out", "facts", "--train_rows", 2000)
    train, unseen, conflict = (
        read_rows(f"facts/{n}.jsonl") for n in ("train", "unseen", "conflict")
    )
    assert (len(train), len(unseen), len(conflict)) == (2000, 100, 30)
    assert all(row["answers"][0] in row["context"] for row in train + unseen + conflict)
    assert not any(row["original_answers"][0] in row["context"] for row in conflict)
    training_text = str(train)
    for row in unseen + conflict:
        names = NAME.findall(row["context"])
        assert names
        assert not any(name in training_text for name in names)


def test_the_same_seed_gives_the_same_files_and_another_does_not_replace_them(cings):
    cings("synthesize", "facts", "--out", "facts")
    first = Path("facts/train.jsonl").read_bytes()
    cings("synthesize", "facts", "--out", "facts")
    cings("synthesize", "facts", "--out", "facts", "--seed", 1, refused=True)
    assert Path("facts/train.jsonl").read_bytes() == first


def test_each_image_shows_its_colour_and_no_guess_beats_one_in_four(cings):
    cings("synthesize", "shapes", "--out", "shapes", "--train_images", 16, "--test_images", 32)
    train, test = (read_json(f"shapes/{name}.json") for name in ("conversations", "test"))
    assert not {row["image"] for row in train} & {row["image"] for row in test}
    answers = [row["conversations"][1]["value"] for row in test]
    assert set(Counter(answers).values()) == {8}

    channels = {"red": (1, 0, 0), "green": (0, 1, 0), "blue": (0, 0, 1), "yellow": (1, 1, 0)}
    for row, colour in zip(test[::2], answers[::2], strict=True):
        with Image.open(f"shapes/images/{row['image']}") as image:
            (drawn,) = (rgb for _, rgb in image.getcolors() if len(set(rgb)) > 1)  # not grey
        assert tuple(level > 128 for level in drawn) == channels[colour]


def test_a_scene_shows_just_the_objects_that_its_answers_say(cings):
    colours = {
        "sun": (240, 215, 30),
        "tree": (35, 160, 60),
        "box": (130, 80, 35),
        "ball": (215, 35, 35),
        "star": (35, 75, 215),
        "tent": (240, 130, 20),
        "kite": (150, 50, 190),
        "flower": (240, 110, 180),
    }

    def is_there(question, name):
        wanted = colours[question.partition("Is there a ")[2].split()[0]]
        with Image.open(f"scenes/images/{name}") as image:
            gaps = (np.subtract(rgb, wanted) for _, rgb in image.getcolors())
        return "yes" if any(abs(gap).max() <= 15 for gap in gaps) else "no"

    cings("synthesize", "scenes", "--out", "scenes", "--train_images", 40, "--test_images", 20)
    for split in ("random", "popular", "adversarial"):
        rows = read_rows(f"scenes/scenes_pope_{split}.json")
        assert [row["label"] for row in rows] == ["yes", "no"] * 20
        assert [is_there(row["text"], row["image"]) for row in rows] == ["yes", "no"] * 20
    for row in read_json("scenes/conversations.json"):
        question, reply = (message["value"] for message in row["conversations"])
        listed, _, verdict = reply.partition(", so ")
        assert verdict.endswith(f": {is_there(question, row['image'])}")
        for name in colours:
            assert (name in listed) == (is_there(f"Is there a {name}", row["image"]) == "yes")
