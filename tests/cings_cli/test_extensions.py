"""The examples of docs/extending.md, as a user outside the repository would save them."""

import re
from pathlib import Path

import pytest

from files import REPOSITORY, read_json, read_rows, write_rows

PAGE = (REPOSITORY / "docs/extending.md").read_text()
METRIC = ("--metrics", "[quoting.py:quotes_context]")


@pytest.fixture(autouse=True)
def examples(cings):
    for code, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", PAGE, re.DOTALL):
        Path(name).write_text(code)
    Path("faq.txt").write_text("Who built Zed?\nAna built Zed.\nAna\n\nWhen?\nIn 1901.\n1901\n")


def test_all_three_work_from_one_config(cings):
    def answers(root, *more):
        cings.test(root, "--config", "mine.yaml", "--model.max_new_tokens", 3, *more)
        return read_rows(f"{root}/eval/faq.txt/predictions.jsonl")

    copied = answers("copied", "--model.decoder_options", "{bonus: 1000}")
    assert [(row["question"], row["context"], row["answers"]) for row in copied] == [
        ("Who built Zed?", ["Ana built Zed."], ["Ana"]),
        ("When?", ["In 1901."], ["1901"]),
    ]
    plain = ("--model.decoder", "greedy", "--model.decoder_options", "null")
    assert answers("idle", "--model.decoder_options", "{bonus: 0}") == answers("plain", *plain)
    assert answers("plain", *plain) != copied
    assert all("quotes_context" in row["own_metrics"] for row in answers("plain", *plain))


def test_answers_are_not_continued_by_a_changed_decoder(cings):
    cings.test("run", "--model.decoder", "copying.py:Copying", "--model.max_new_tokens", 1)
    Path("copying.py").write_text(Path("copying.py").read_text().replace("+=", "-="))
    again = ("--model.decoder", "copying.py:Copying", "--model.max_new_tokens", 1)
    assert "changed: decoder_code" in cings.test("run", *again, refused=True).err


def test_a_metric_skips_rows_and_is_compared_without_its_code(cings):
    for run, said in {"a": ["x", "y", "y", "y", ""], "b": ["x", "x", "x", "y", ""]}.items():
        rows = [{"prediction": one, "answers": ["z"], "context": ["x"]} for one in said]
        write_rows(f"{run}.jsonl", rows)
        scores = cings("score", "--predictions", f"{run}.jsonl", "--out", run, *METRIC).json
    assert scores["quotes_context"] == 75
    Path("quoting.py").unlink()
    assert "quotes context" in cings("compare", "a", "b", "--out", "report").out
    found = read_json("report/report.json")["datasets"]["accuracy"]["differences"]["b"]
    assert found["quotes_context"]["difference"] == pytest.approx(50)


@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("--data.format", "absent.py:read", "Cannot import absent.py:read"),
        ("--data.format", "faq.py", "FILE.py:NAME"),
        ("--data.format", "bad.py:rows", "row 2: no column 'instruction'"),
        ("--model.decoder", "faq.py:read", "must be a cings.decoding.Decoder"),
        ("--scoring.metrics", "[bad.py:f1]", "'f1' is taken"),
        ("--scoring.metrics", "[bad.py:length]", "gave 7 for the row"),
    ],
)
def test_a_wrong_extension_is_explained(cings, flag, value, message):
    Path("bad.py").write_text(
        "def rows(path): return [{'question': 'Who?', 'answer': 'Ana'}, {}]\n"
        "def length(row): return 7\n"
        "def f1(row): return 1\n"
    )
    assert message in cings.test("run", flag, value, "--model.max_new_tokens", 1, refused=True).err
