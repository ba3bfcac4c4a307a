"""A trained VLM answers from the image: in cings, and in plain transformers."""

from itertools import cycle
from pathlib import Path

import pytest
import torch
from PIL import Image
from torch.nn.functional import cross_entropy
from transformers import AutoProcessor, LlavaForConditionalGeneration

import tiny
import tiny_vision
from cings import Answerer
from cings.data.examples import Example
from cings.data.images import LazyImage
from cings.models.loading import load_model
from cings.models.vision.source import VlmSource
from command_line import curves, run_card, weights
from files import read_rows, write_rows
from tiny_vision import CHATS, conversation

LORA = ("--model.lora_rank", 16, "--model.lora_dropout", 0)
ANSWERS = ["Ana.", "Bo built it.", "Paris.", "It opened in 1901.", "France"]


def answers(path):
    return [row["prediction"] for row in read_rows(path)]


def plain_inputs(export, image, *texts, **options):
    messages = [
        {"role": ("user", "assistant")[n % 2], "content": [{"type": "text", "text": text}]}
        for n, text in enumerate(texts)
    ]
    messages[0]["content"].append({"type": "image", "path": str(image)})
    return AutoProcessor.from_pretrained(export).apply_chat_template(
        messages, tokenize=True, return_dict=True, return_tensors="pt", **options
    )


def assert_plain_llava_agrees(command_line, export):
    """On the prompt's ids, and on the logits at every position."""
    image = command_line.data.parent / "images/green.png"
    inputs = plain_inputs(export, image, "What is it?", add_generation_prompt=True)
    source = VlmSource(export)
    example = Example("1", Example.from_question("What is it?", id="", origin="").turns, image="a")
    (prompt,) = source.chat_tokenizer().prompts([example], 512)
    assert inputs["input_ids"][0].tolist() == prompt.ids.tolist()

    ours = load_model(source, source.chat_tokenizer(), torch.float32, packed=False)
    logits = ours.network(**ours.inputs(inputs["input_ids"], [LazyImage.of(image)])).logits
    plain, report = LlavaForConditionalGeneration.from_pretrained(export, output_loading_info=True)
    assert not any(report.values())
    torch.testing.assert_close(plain(**inputs).logits, logits, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "projector"), list(zip(tiny_vision.TOWERS, cycle(["linear", "mlp"])))
)
def test_plain_llava_gives_the_trained_models_logits_and_loss(stage_one, kind, projector):
    fit = "pad" if projector == "mlp" else "crop"
    parts = ("--model.vision_tower", tiny_vision.save_tower("tower", kind))
    parts += ("--model.projector", projector, "--model.image_fit", fit)
    stage_one.pretrain("one", *parts)
    assert_plain_llava_agrees(stage_one, "one/export")

    # The loss is that of the model in training, which has never been through an export.
    row = write_rows("row.jsonl", [CHATS[1]])
    untrained = ("--model.random_projector", "true", "--model.learning_rate", 0)
    stage_one.fit("two", *parts, *untrained, "--data.path", row)
    image = stage_one.data.parent / "images/green.png"
    inputs = plain_inputs("two/export", image, "What is it?", "Bo built it.")
    start = plain_inputs("two/export", image, "What is it?", add_generation_prompt=True)
    start = start["input_ids"].shape[1]
    logits = LlavaForConditionalGeneration.from_pretrained("two/export")(**inputs).logits
    loss = cross_entropy(logits[0, start - 1 : -1], inputs["input_ids"][0, start:])
    assert curves("two")["train/loss"] == pytest.approx([loss.item()], rel=1e-4)


@pytest.mark.parametrize(
    ("style", "architecture", "settings", "options"),
    [
        ("llama2", "llama", {}, ()),
        ("base", "llama", {"tie_word_embeddings": True}, ("--data.system", 'Say "{{ é }}"\\.')),
        ("qwen", "qwen2", {"tie_word_embeddings": True}, LORA),
        ("llama3", "llama", {}, LORA),
        ("llama3", "gpt2", {}, ()),
        ("llama3", "gemma3_text", {"head_dim": 8}, ()),
        ("base", "opt", {"ffn_dim": 64, "word_embed_proj_dim": 32, "pad_token_id": 0}, ()),
    ],
    ids=str,
)
def test_the_cards_example_answers_and_stops(stage_one, style, architecture, settings, options):
    backbone = tiny.save_model(Path("base"), style, architecture, **settings)
    tiny_vision.image("red").save("image.jpg")
    row = conversation(1, "image.jpg", "<image>\nWhat is in the image?", "Ana built it.")
    rows = ("--data.path", write_rows("rows.jsonl", [row]), "--data.images", ".")
    stage_one.pretrain("one", "--model.pretrained", backbone)
    stage_one.overfit("run", "--model.pretrained", "one/export", *rows, *options)

    assert_plain_llava_agrees(stage_one, "run/export")
    card = run_card("run/export")
    assert card["answer"].strip() == "Ana built it."
    assert card["output"][0, -1] == card["processor"].tokenizer.eos_token_id
    assert Answerer("run/export").ask(card["question"], image="image.jpg") == "Ana built it."


def test_a_lora_export_keeps_the_trained_projector_and_adapter(stage_two):
    stage_two.fit("run", *LORA, "--model.learning_rate", 1e-2)
    exported = stage_two.test("run", "--model.pretrained", "run/export", stage="validate").json
    stored = stage_two.test("run", "--ckpt_path", "last", stage="validate").json
    assert exported == pytest.approx(stored, rel=1e-4)


def test_a_smaller_export_still_answers(finished):
    finished("export", "--model", finished.model, "--out", "half/export", "--dtype", "bfloat16")
    assert {tensor.dtype for tensor in weights("half").values()} == {torch.bfloat16}
    image = finished.data.parent / "images/red.png"
    assert Answerer("half/export", precision="bf16").ask("What is it?", image=image) == "Ana."


@pytest.mark.parametrize("packed", ["true", "false"])
def test_batched_answers_equal_single_ones_and_plain_generation(stage_two, packed):
    # A barely trained model's long, arbitrary answers would show any slip.
    chat = ("--data.captions", "false", "--model.packed", packed)
    stage_two.fit("model")
    chat += ("--model.pretrained", "model/export")
    stage_two.test("batched", *chat, stage="predict")
    stage_two.test("single", *chat, "--data.eval_batch_size", 1, stage="predict")
    batched = answers("batched/predict/chats/predictions.jsonl")
    assert batched == answers("single/predict/chats/predictions.jsonl")
    assert len(set(batched)) == len(CHATS)

    image = stage_two.data.parent / "images/green.png"
    inputs = plain_inputs("model/export", image, "What is it?", add_generation_prompt=True)
    plain = LlavaForConditionalGeneration.from_pretrained("model/export")
    ids = plain.generate(**inputs, max_new_tokens=24)[0, inputs["input_ids"].shape[1] :]
    assert batched[1] == VlmSource("model/export").chat_tokenizer().decode_answer(ids.tolist())


def test_answers_come_from_the_image(finished):
    assert finished.test("run").json["chats"]["exact_match"] == 100
    assert answers("run/eval/chats/predictions.jsonl") == ANSWERS
    finished.test("run", "--data.shuffle_images", "true")
    own = dict(zip(["red.png", "green.png", "blue.png"], ANSWERS, strict=False))
    for row in read_rows("run/eval/chats-shuffled/predictions.jsonl")[:3]:
        assert row["prediction"] == own[row["image"]] != row["answers"][0]
    right, shuffled = (
        finished.test("run", f"--data.shuffle_images={choice}", stage="validate").json["val/loss"]
        for choice in (False, True)
    )
    assert shuffled > 10 * right


def test_answers_to_other_images_are_not_reused(finished):
    finished.test("run")
    Path("edited").mkdir()
    for colour in tiny_vision.COLOURS:
        tiny_vision.image("red").save(f"edited/{colour}.png")
    assert "changed: prompts" in finished.test("run", "--data.images=edited", refused=True).err
    assert "image_fit" in finished.test("run", "--model.image_fit=pad", refused=True).err


def test_ask_takes_an_image_or_none(finished):
    image = finished.data.parent / "images/green.png"
    ask = ("ask", "--model", finished.model, "--precision", "32", "--question")
    assert finished(*ask, "What is it?", "--image", image).out == "Bo built it.\n"
    assert finished(*ask, "Where is Paris?").out == "France\n"
    assert "gone.png cannot be read" in finished(*ask, "?", "--image=gone.png", refused=True).err
    with Image.open(image) as opened:
        assert Answerer(finished.model).ask("What is it?", image=opened) == "Bo built it."


def test_ask_says_what_a_model_cannot_do(stage_one, stage_two):
    image = ("--image", stage_one.data.parent / "images/green.png")
    ask = ("ask", "--question", "What?", "--max_new_tokens", 3, "--model")
    assert "takes no image" in stage_one(*ask, stage_one.model, *image, refused=True).err
    assert "needs an image" in stage_one(*ask, stage_two.model, refused=True).err
    assert "does not see the question" in stage_one(*ask, stage_two.model, *image).err


def test_an_export_names_its_weights_as_the_published_llava_does(finished):
    prefixes = {".".join(name.split(".")[:2]) for name in weights(finished.model.parent)}
    assert prefixes == {
        "vision_tower.vision_model",
        "multi_modal_projector.linear_1",
        "multi_modal_projector.linear_2",
        "language_model.model",
        "language_model.lm_head",
    }


@pytest.mark.parametrize("opening", ["true", "false"])
def test_plain_llava_opens_a_caption_as_we_do(stage_one, opening):
    backbone = tiny.save_model(Path("qwen"), "qwen")  # whose tokenizer adds no first token
    stage_one.pretrain("run", "--model.pretrained", backbone, "--data.opening_token", opening)
    assert_plain_llava_agrees(stage_one, "run/export")
    first = plain_inputs("run/export", stage_one.data.parent / "images/red.png", "?").input_ids[
        0, 0
    ]
    assert (first == VlmSource("run/export").image_id) == (opening == "false")
