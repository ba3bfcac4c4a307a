"""LLaVA's rows, and where their images and their loss end up."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import tiny
from cings import CingsError
from cings.data.source import DataSource
from cings.layout.roles import Role
from cings.models.vision.source import VlmSource
from files import public_data, write_rows
from tiny_vision import CHATS, POSITIONS, conversation

IMAGE = "<image>" * POSITIONS


def read(*rows, **options):
    path = write_rows("rows.jsonl", rows)
    return DataSource(str(path), **{"takes_images": True} | options).read(["train"])[0]


@pytest.fixture(params=tiny.STYLES)
def source(request, stage_one):
    folder = tiny.save_model(Path("model"), request.param)
    return VlmSource(str(folder), vision_tower=str(stage_one.tower))


def texts(chat_tokenizer, tokens, role):
    return [span.text for span in chat_tokenizer.decode_spans(tokens) if span.role == role]


def test_released_rows_are_read_whatever_their_ids_and_placeholders():
    examples = read(*CHATS)
    assert [example.id for example in examples] == ["1", "b", "3", "3#2", "e"]
    assert [e.image for e in examples] == ["red.png", "green.png", "blue.png", "blue.png", ""]
    assert {example.turns[0].instruction for example in examples[:3]} == {"What is it?"}
    assert examples[3].answers == ("It opened in 1901.",)


@pytest.mark.parametrize("question", ["What is it?", "<image>\nWhat is it?", "What is it? <image>"])
def test_a_native_row_may_have_an_image(question):
    (example,) = read({"question": question, "image": "red.png", "answer": "Ana"})
    assert (example.image, example.turns[0].instruction.strip()) == ("red.png", "What is it?")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (conversation(1, "a.png", "What?", "It."), "one image, but 0 <image>"),
        (conversation(1, "a.png", "<image><image>", "It."), "one image, but 2 <image>"),
        (conversation(1, None, "<image>What?", "It."), "no image, but 1 <image>"),
        (conversation(1, "a.png", "Hi", "Hi", "<image>", "It."), "must stand in the first message"),
        (conversation(1, ["a.png", "b.png"], "<image>", "It."), "has 2 images, but 1"),
        ({"conversations": [{"from": "gpt", "value": "It."}]}, "expected a message from the user"),
    ],
)
def test_a_row_whose_images_and_places_differ_is_named(row, message):
    with pytest.raises(CingsError, match=f"rows.jsonl, line 2.*{message}"):
        read(CHATS[0], row)


def test_a_text_model_takes_llava_rows_only_without_images():
    assert len(read(CHATS[4], takes_images=False)) == 1
    with pytest.raises(CingsError, match="line 1: the row has an image"):
        read(CHATS[0], takes_images=False)


def test_every_reply_has_loss_and_the_image_opens_the_first_turn(source):
    chat_tokenizer, example = source.chat_tokenizer(), read(CHATS[3])[0]
    (tokens,), (prompt,) = (
        chat_tokenizer.training_rows([example], 512),
        chat_tokenizer.prompts([example], 512),
    )
    replies = [
        text.removesuffix(chat_tokenizer.end_of_turn).strip()
        for text in texts(chat_tokenizer, tokens, Role.RESPONSE)
    ]
    assert replies == ["Cy", "It opened in 1901."]
    assert texts(chat_tokenizer, tokens, Role.IMAGE) == [IMAGE]
    assert (tokens.ids == source.image_id).tolist() == (tokens.roles == Role.IMAGE).tolist()
    assert tokens.ids[: len(prompt.ids)].tolist() == prompt.ids.tolist()

    said = [f"{IMAGE}\nWho built Zed?", "Cy", "When?", "It opened in 1901."]
    messages = [{"role": ("user", "assistant")[n % 2], "content": s} for n, s in enumerate(said)]
    whole = source.tokenizer.apply_chat_template(
        messages, chat_template=chat_tokenizer.layout.chat_template
    )
    assert tokens.ids.tolist() == whole["input_ids"][: len(tokens.ids)]


def test_a_caption_row_is_the_image_the_caption_and_a_line_break(source):
    chat_tokenizer = source.chat_tokenizer(replace(source.layout, captions=True))
    (tokens,) = chat_tokenizer.training_rows(read(CHATS[1]), 512)
    spans = [(span.text.strip(" "), span.role) for span in chat_tokenizer.decode_spans(tokens)]
    start = [(source.tokenizer.bos_token, Role.TEMPLATE)] if source.tokenizer.bos_token else []
    assert spans == [*start, (IMAGE, Role.IMAGE), ("Bo built it.\n", Role.RESPONSE)]
    assert tokens.ids[-1] == source.stop_ids(chat_tokenizer)[0]
    assert source.tokenizer.decode(tokens.ids[-1:]) == "\n"


def test_a_placeholder_in_a_users_text_stays_text(source):
    row = {"question": "Is <image> a tag?", "answer": "<image> is.", "image": "a.png"}
    (tokens,) = source.chat_tokenizer().training_rows(read(row), 512)
    assert (tokens.ids == source.image_id).sum() == POSITIONS


def test_a_length_limit_never_splits_an_image(source):
    chat_tokenizer = source.chat_tokenizer()
    examples = read({"question": "Who?", "context": "Zed " * 9, "answer": "Ana", "image": "a.png"})
    rows = [next(chat_tokenizer.training_rows(examples, limit)) for limit in range(1, 90)]
    assert rows[0] is None and any(row.removed for row in rows if row)
    assert {(row.ids == source.image_id).sum() for row in rows if row} == {POSITIONS}


def test_inspect_shows_where_the_image_is(stage_two):
    row = stage_two.inspect("--json", "--rows", 1).json
    first, last = row["image"]["first_position"], row["image"]["last_position"]
    assert {"text": IMAGE, "role": "image", "loss": False} in row["spans"]
    assert last - first + 1 == POSITIONS
    assert f"<image>[red.png, positions {first}-{last}]\nWhat is it?" in stage_two.inspect().out


def test_stage_one_counts_the_rows_that_are_no_captions(stage_two):
    outcome = stage_two.inspect("--json", "--data.captions", "true")
    assert [json.loads(line)["id"] for line in outcome.out.splitlines()] == ["1", "b", "3"]
    assert "2 dropped, --data.captions needs an image and one exchange: row 4; row 5" in outcome.err


def test_rows_about_one_image_are_held_out_together(stage_two):
    kept = (stage_two.inspect("--json", "--data.validation_size", n).out for n in (1, 2, 3))
    assert {rows.count("blue.png") for rows in kept} <= {0, 2}


def test_llavas_released_rows_and_images_are_read(stage_two):
    folder = public_data("../vision/llava_pretrain_558k")
    real = ("--data.path", folder / "chat_first270.json", "--data.images", folder / "images")
    outcome = stage_two.inspect(*real, "--data.captions", "true")
    assert "270 rows kept (0 with context, 270 with an image), 0 cut, 0 dropped" in outcome.err
