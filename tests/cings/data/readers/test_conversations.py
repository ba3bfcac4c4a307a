"""Chats as people log them: what changes their meaning is honoured or refused."""

import json
from pathlib import Path

import datasets
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiny_vision
from cings import CingsError
from cings.data.examples import Passage, Turn
from cings.data.images import ImageStore
from cings.data.marked_context import MarkedContext
from cings.data.native_rows import native_row
from cings.data.source import DataSource
from files import write_rows


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def read(row, tags=None, pattern=None, **options):
    source = DataSource("rows", rows=[row], marked=MarkedContext.of(tags, pattern), **options)
    examples, row_counts = source.read([])
    return next(iter(examples), None), str(row_counts)


WHO, ANA = said("user", "Who?"), said("assistant", "Ana")
CALL = said("assistant", None, tool_calls=[{"function": {"name": "search", "arguments": "{}"}}])
TWO_TURNS = (Turn("Hi", ("Hello",)), Turn("Who?", ("Ana",)))


@pytest.mark.parametrize(
    "row",
    [
        {
            "messages": [
                said("developer", "Be brief."),
                said("user", "Hi"),
                said("assistant", "Hello"),
                WHO,
                ANA,
            ]
        },
        {
            "system": "Be brief.",
            "history": [["Hi", "Hello"]],
            "instruction": "Who?",
            "output": "Ana",
        },
        {
            "system": "Be brief.",
            "conversations": [
                {"from": speaker, "value": text}
                for speaker, text in zip(
                    ["human", "gpt"] * 2, ["Hi", "Hello", "Who?", "Ana"], strict=True
                )
            ],
        },
        {
            "system": [{"text": "Be brief."}],
            "messages": [
                said(role, [{"text": text}])
                for role, text in zip(
                    ["user", "assistant"] * 2, ["Hi", "Hello", "Who?", "Ana"], strict=True
                )
            ],
        },
    ],
    ids=["openai", "alpaca", "sharegpt", "bedrock"],
)
def test_system_text_and_earlier_turns_are_kept(row):
    example, report = read(row)
    assert (example.system, example.turns) == ("Be brief.", TWO_TURNS)
    assert "Unused" not in report


def spans_with_loss(cings, row, *options):
    shown = cings.inspect("--data.path", write_rows("rows.jsonl", [row]), "--json", *options).json
    return [span["text"].strip() for span in shown["spans"] if span["loss"]], "".join(
        span["text"] for span in shown["spans"]
    )


def test_a_reply_of_weight_0_is_shown_and_carries_no_loss(cings):
    def chat(**weight):
        return {"messages": [WHO, said("assistant", "Bo", **weight), said("user", "No."), ANA]}

    (first, last), text = spans_with_loss(cings, chat())
    assert first.startswith("Bo") and last.startswith("Ana")
    assert spans_with_loss(cings, chat(weight=0)) == ([last], text)
    as_trl = {"prompt": chat()["messages"][:3], "completion": [ANA]}
    assert spans_with_loss(cings, as_trl) == ([last], text)
    assert spans_with_loss(cings, native_row(read(as_trl)[0])) == ([last], text)


def test_a_last_reply_of_weight_0_is_neither_trained_on_nor_gold():
    bad = said("assistant", "Bo", weight=0)
    example, report = read({"messages": [WHO, ANA, said("user", "Sure?"), bad]})
    assert (example.turns, example.answers) == ((Turn("Who?", ("Ana",)),), ("Ana",))
    assert "turns after the last reply that carries loss" in report
    assert "1 dropped, every reply has weight 0" in read({"messages": [WHO, bad]})[1]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"messages": [WHO, ANA | {"weight": 0.5}]}, "weight can be 0 or 1, not 0.5"),
        ({"messages": [WHO, ANA], "weight": 2}, "a row's weight can be 0 or 1"),
        ({"messages": [ANA, WHO, ANA]}, r"messages\[0\]: expected a message from the user"),
        ({"question": "Who?", "answer": "Ana", "image": "a.png"}, "needs one of the vlm_ configs"),
        ({"messages": [said("user", [{"type": "image"}]), ANA]}, "needs one of the vlm_ configs"),
        ({"chosen": [WHO, ANA], "rejected": [said("user", "Eh?"), ANA]}, "last reply alone"),
    ],
)
def test_what_cannot_be_honoured_is_refused(row, message):
    with pytest.raises(CingsError, match=message):
        read(row)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"messages": [WHO, CALL]}, "a tool call with no result"),
        ({"messages": [WHO, CALL | {"content": "Wait."}, WHO, ANA]}, "a tool call with no result"),
        ({"prompt": "Who?", "completion": "Bo", "label": False}, "undesirable"),
        ({"prompt": "Who?", "completion": "Bo", "weight": 0}, "its weight is 0"),
    ],
)
def test_a_row_that_must_not_be_learnt_is_dropped_and_counted(row, reason):
    example, report = read(row)
    assert example is None and reason in report


def test_a_column_can_be_left_out():
    row = {"question": "Who?", "answer": "Ana", "image": "a.png", "weight": 70}
    example, report = read(row, columns={"image": "", "weight": ""})
    assert example.answers == ("Ana",) and "'image' in 1 row; 'weight' in 1 row" in report


@pytest.mark.parametrize(
    ("part", "columns"),
    [
        ({"type": "image"}, {"images": ["a.png"]}),
        ({"type": "image", "text": None}, {"image": "a.png"}),
        ({"type": "image", "image": "a.png"}, {}),
        ({"type": "image_url", "image_url": {"url": "a.png"}}, {}),
    ],
)
def test_an_image_part_names_the_rows_image(part, columns):
    asked = said("user", [part, {"type": "text", "text": "Who?"}])
    example, _ = read({"messages": [asked, ANA], **columns}, takes_images=True)
    assert (example.image, example.turns) == ("a.png", (Turn("Who?", ("Ana",)),))


def test_trls_dataset_holds_its_images_in_a_list():
    asked = said("user", [{"type": "image", "text": None}, {"type": "text", "text": "Who?"}])
    row = {"prompt": [asked], "completion": [ANA], "images": [tiny_vision.image("red")]}
    datasets.Dataset.from_list([row]).save_to_disk("saved")
    source = DataSource("saved", takes_images=True).with_options(embedded=Path("images"))
    (example,), _ = source.read([])
    assert ImageStore(Path("images")).image(example.image).open().getpixel((9, 9))[0] > 128


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": [WHO], "chosen": [ANA], "rejected": [said("assistant", "Bo")]},
        {"chosen": [WHO, ANA], "rejected": [WHO, said("assistant", "Bo")]},
        {"prompt": "Who?", "chosen": [WHO, ANA], "rejected": [WHO, said("assistant", "Bo")]},
        {
            "input": {"messages": [WHO]},
            "preferred_output": [ANA],
            "non_preferred_output": [said("assistant", "Bo")],
        },
    ],
)
def test_preference_pairs_may_be_messages(row):
    example, _ = read(row)
    assert (example.turns, example.rejected) == ((Turn("Who?", ("Ana",)),), "Bo")


DOCUMENTS = '<document title="Zed">\nOne.\n</document>\n<DOCUMENT>Two.</DOCUMENT>'
FOUND = [{"title": "Zed", "text": "One."}, {"text": "Two."}]
BY_PATTERN = r"\[\d\] (?:(?P<title>\w+): )?(?P<text>[^\n]+)"


@pytest.mark.parametrize(
    ("messages", "marks"),
    [
        ([said("system", f"Use each <document>.\n\n{DOCUMENTS}"), WHO], {"tags": "document"}),
        ([said("user", f"{DOCUMENTS}\n\nWho?")], {"tags": ["<document>"]}),
        ([said("user", f"<all>{DOCUMENTS}</all>"), WHO], {"tags": "document, all"}),
        ([said("user", "[1] Zed: One.\n[2] Two.\nWho?")], {"pattern": BY_PATTERN}),
        ([WHO, CALL, said("tool", DOCUMENTS)], {"tags": "document"}),
        ([WHO, CALL, said("tool", json.dumps(FOUND))], {}),
        (
            [
                WHO,
                said("assistant", [{"type": "tool_use", "name": "search"}]),
                said("user", [{"type": "tool_result", "content": FOUND}]),
            ],
            {},
        ),
    ],
)
def test_a_logs_passages_become_context(messages, marks):
    example, _ = read({"messages": [*messages, ANA]}, **marks)
    assert example.turns == (Turn("Who?", (Passage("One.", "Zed"), Passage("Two."), "Ana")),)
    assert example.system in ("", "Use each <document>.")


def test_inspect_shows_the_moved_passages_and_otherwise_says_how(cings):
    write_rows("log.jsonl", [{"messages": [said("system", DOCUMENTS), WHO, ANA]}])
    assert "--data.context_tags NAME" in cings.inspect("--data.path", "log.jsonl").err
    shown = cings.inspect("--data.path", "log.jsonl", "--data.context_tags", "document", "--json")
    context = [span["text"].strip() for span in shown.json["spans"] if span["role"] == "context"]
    assert context == ["Zed One.", "Two."]


@given(st.lists(st.sampled_from(["<a>", "</a>", "<b id='7'>", "</b>", "<a", " ", "\n", "word"])))
def test_marking_moves_words_and_loses_none_in_silence(pieces):
    text = "Who? " + "".join(pieces)
    example, report = read({"question": text, "answer": "Ana"}, tags="a,b")
    kept = " ".join([example.turns[0].instruction, *map(str, example.turns[0].reply)])
    assert kept.count("word") == text.count("word") or "left out" in report
