from pathlib import Path

import pytest

from files import read_rows, write_rows

NAMES = ("train", "validation", "test")


@pytest.fixture(autouse=True)
def rows(cings):
    """100 rows on 50 passages, in which those of one passage lie far apart."""
    made = [{"Q": f"q{n}", "Text": f"p{n % 50}", "answer": f"a{n}"} for n in range(100)]
    write_rows("rows.jsonl", made)
    write_rows("reversed.jsonl", made[::-1])


def split(cings, *more, data="rows.jsonl", out="out", **how):
    columns = ("--columns", "{question: Q, context: Text}")
    return cings("split", "--data", data, "--out", out, *columns, *more, **how)


def passages(path):
    return {row["context"][0]["text"] for row in read_rows(path)}


def test_every_row_is_in_one_part_and_no_passage_is_in_two(cings):
    split(cings, "--test", 0.14, "--validation", 5)
    parts = [read_rows(f"out/{name}.jsonl") for name in NAMES]
    assert list(map(len, parts)) == [80, 6, 14]
    pairs = {(row["question"], row["answers"][0]) for part in parts for row in part}
    assert pairs == {(f"q{n}", f"a{n}") for n in range(100)}
    assert sum(len(passages(f"out/{name}.jsonl")) for name in NAMES) == 50


def test_a_sample_does_not_depend_on_the_order_of_the_file(cings):
    assert "80 rows are in no file" in split(cings, "--train", 0).out
    split(cings, data="reversed.jsonl", out="other")
    assert passages("out/test.jsonl") == passages("other/test.jsonl")
    assert [path.name for path in Path("out").iterdir()] == ["test.jsonl"]


def test_large_documents_that_swell_a_part_are_reported(cings):
    assert "stay together" not in split(cings, "--test", 5, out="near").err
    made = [row | {"split_group": n % 2} for n, row in enumerate(read_rows("rows.jsonl"))]
    two_documents = write_rows("two.jsonl", made)
    assert "`test` gets 50 rows and not 20" in split(cings, data=two_documents).err
    rows = ("--data.path", two_documents, "--data.columns", "{question: Q, context: Text}")
    assert "`validation` gets 50 rows" in cings.inspect(*rows, "--data.validation_size=5").err


def test_too_few_rows_are_refused_before_anything_is_written(cings):
    assert "0 are left for `train`" in split(cings, "--test", 99, refused=True).err
    assert not Path("out").exists()


def test_rows_that_share_any_passage_stay_together(cings):
    made = [{"Q": f"q{n}", "Text": [f"p{n}", f"shared{n % 10}"], "answer": "a"} for n in range(40)]
    split(cings, data=write_rows("several.jsonl", made))
    train, test = (
        {one["text"] for row in read_rows(f"out/{name}.jsonl") for one in row["context"]}
        for name in ("train", "test")
    )
    assert test and train.isdisjoint(test)


def test_the_users_own_fields_stay_and_cannot_pass_for_ours(cings):
    own = {"Team": "billing", "model_made": True, "tags": ["a", 1]}
    rows = [row | own | {"instruction": "Other?"} for row in read_rows("rows.jsonl")]
    assert "Unused" not in split(cings, data=write_rows("own.jsonl", rows)).err
    cings("split", "--data=out/train.jsonl", "--out=again")
    for row in read_rows("again/test.jsonl"):
        assert own.items() <= row.items() and row["question"].startswith("q")
        assert row["metadata"] == {"instruction": "Other?"}


def test_a_logs_replies_do_not_become_gold_answers(cings):
    turns = [
        [
            {"role": "user", "content": f"<doc>p{n}</doc> Who?"},
            {"role": "assistant", "content": "Bo"},
        ]
        for n in range(5)
    ]
    write_rows("log.jsonl", [{"messages": one} for one in turns])
    cings("split", "--data=log.jsonl", "--context_tags=doc", "--out=out")
    (row,) = read_rows("out/test.jsonl")
    assert row["response"] == "Bo" and "answers" not in row
