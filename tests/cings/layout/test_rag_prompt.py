"""--data.prompt, for local models: ours, and the user's own."""

from pathlib import Path

import pytest

from command_line import run_card
from files import read_json, read_rows, write_rows

ROW = {"question": "Who {context}?", "context": [{"title": "Zed", "text": "Ana {question}."}, "Bo"]}
PRODUCTION = """\
system: "Go by these: {{ Context }}"
user: 'Reply as {"a": 1}. {query_str}'
passage: <doc n="{number}" title="{title}">{text}</doc>
separator: "|"
"""


def spans(cings, prompt, *more):
    rows = write_rows("rows.jsonl", [ROW | {"answer": "Ana"}])
    return cings.inspect("--data.prompt", prompt, "--data.path", rows, "--json", *more).json[
        "spans"
    ]


def text(found):
    return "".join(span["text"] for span in found)


def test_a_template_is_filled_once_and_only_the_response_carries_loss(cings):
    Path("mine.yaml").write_text(PRODUCTION)
    found = spans(cings, "mine.yaml")
    assert (
        'Go by these: <doc n="1" title="Zed">Ana {question}.</doc>|<doc n="2" title="">Bo</doc>'
        in text(found)
    )
    assert 'Reply as {"a": 1}. Who {context}?<|eot_id|>' in text(found)
    assert [span["text"] for span in found if span["loss"]] == ["Ana<|eot_id|>"]


def test_a_file_from_windows_gives_the_same_prompt(cings):
    Path("clean.txt").write_bytes(b"Read:\n{context}\n\n{question}")
    Path("saved.TXT").write_bytes(b"\xef\xbb\xbfRead:\r\n{context}\r\n\r\n{question}\r\n")
    assert spans(cings, "saved.TXT") == spans(cings, "clean.txt")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("p.txt", "{question}", "has no {context}"),
        ("p.txt", "{context}", "has no {question}"),
        ("p.txt", "{% for d in documents %}{{ d }}{% endfor %} {question}", "is not run"),
        ("p.yaml", "user: {context}", "quote a text"),
        ("p.yaml", "user: a\nuser: b", "repeated"),
        ("p.json", '{"template": "{context} {question}"}', "It has: template"),
    ],
)
def test_a_template_that_would_lose_something_is_refused(cings, name, content, cause):
    Path(name).write_text(content)
    error = cings.inspect("--data.prompt", name, refused=True).err
    assert name in error and cause in error


def test_markers_do_not_go_with_a_prompt(cings):
    assert (
        "does not go with"
        in cings.inspect("--data.prompt=rag", "--data.answer_marker=A:", refused=True).err
    )


def test_auto_keeps_a_learnt_layout(cings, trained):
    assert "Question: Who" in text(spans(cings, "auto", "--prompts"))
    assert "## Answer" in text(spans(cings, "auto", "--prompts", "--model.pretrained", trained))


def test_cutting_context_keeps_the_question_and_says_what_was_seen(cings):
    rows = write_rows(
        "long.jsonl", [{"question": "Who?", "context": ["Ana", "Bo " * 400], "answer": "A"}]
    )
    Path("mine.yaml").write_text(PRODUCTION)
    cings.test("run", "--data.path", rows, "--data.prompt=mine.yaml", "--data.max_length=200")
    (row,) = read_rows("run/eval/long/predictions.jsonl")
    assert row["context_cut"] and row["context"][0] == "Ana" and 0 < len(row["context"][1]) < 900


def test_an_export_and_a_checkpoint_remember_the_prompt(cings):
    Path("mine.yaml").write_text(PRODUCTION)
    cings.fit("run", "--data.prompt=mine.yaml")
    Path("mine.yaml").unlink()
    cings.test("export", "--model.pretrained=run/export")
    cings.test("checkpoint", "--ckpt_path=run/checkpoints/last.ckpt", "--data.prompt=auto")
    cings.test("markers", "--model.pretrained=run/export", "--data.context_side=output")
    digests = [
        read_json(f"{root}/eval/facts/manifest.json")["settings"]["prompts"]
        for root in ("export", "checkpoint", "markers")
    ]
    assert digests[0] == digests[1] != digests[2]
    card = run_card("run/export")
    assert 'Go by these: <doc n="1"' in card["tokenizer"].decode(card["inputs"]["input_ids"][0])
