import re
from pathlib import Path

from files import read_rows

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
