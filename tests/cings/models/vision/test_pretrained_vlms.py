"""Any VLM, against its own processor, forward pass and `generate`."""

from pathlib import Path

import pytest
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

import tiny_vision
import tiny_vlms
from cings import Answerer
from cings.models.vision.pretrained import ImageProcessing
from command_line import curves, run_card, stored_weights
from files import CONFIGS, read_rows, write_rows

ROWS = [
    {"question": "What is it?", "images": ["red.png"], "answer": "Ana"},
    {"question": "Who built Zed?", "images": ["green.png", "blue.png"], "answer": "Bo built it."},
    {
        "question": "When?",
        "images": ["blue.png"],
        "context": "Zed opened in 1901.",
        "answer": "1901",
    },
    {"question": "Where is Paris?", "images": [], "answer": "France"},
]
LORA = ("--config", CONFIGS / "lora.yaml")
every_kind = pytest.mark.parametrize("kind", tiny_vlms.KINDS)


@pytest.fixture
def options(kind):
    model, rows = tiny_vlms.save_vlm(kind, kind), write_rows("rows.jsonl", ROWS)
    return "--model.pretrained", model, "--data.path", rows, "--model.max_new_tokens=6"


def own_inputs(folder, row, images, reply=""):
    shown = [{"type": "image", "image": Image.open(images / name)} for name in row["images"]]
    messages = [{"role": "user", "content": [*shown, {"type": "text", "text": row["question"]}]}]
    processor = AutoProcessor.from_pretrained(folder)
    text = processor.apply_chat_template(messages, add_generation_prompt=True)
    if "context" in row:
        text += f"## Context {row['context']} ## Answer" + " " * bool(reply)
    pictures = {"images": [[part["image"] for part in shown]]} if shown else {}
    return processor(text=[text + reply], **pictures, add_special_tokens=False, return_tensors="pt")


def own_answer(folder, row, images):
    inputs = own_inputs(folder, row, images)
    network = AutoModelForImageTextToText.from_pretrained(folder)
    output = network.generate(**inputs, max_new_tokens=6, do_sample=False)
    said = output[0, inputs["input_ids"].shape[1] :]
    return AutoProcessor.from_pretrained(folder).decode(said, skip_special_tokens=True).strip()


@every_kind
def test_answers_in_a_batch_are_those_of_generate(stage_one, kind, options):
    images = stage_one.data.parent / "images"
    expected = [own_answer(kind, row, images) for row in ROWS]
    stage_one.test("run", *options)
    assert [row["prediction"] for row in read_rows("run/eval/rows/predictions.jsonl")] == expected
    shown = [f"--image={images / name}" for name in ROWS[1]["images"]]
    asked = ("--question", ROWS[1]["question"], "--max_new_tokens=6", "--precision=32")
    assert stage_one("ask", "--model", kind, *shown, *asked).out.strip() == expected[1]


@every_kind
def test_only_responses_carry_loss_and_it_is_the_networks_own(stage_one, kind, options):
    network, images = (
        AutoModelForImageTextToText.from_pretrained(kind),
        stage_one.data.parent / "images",
    )
    total = count = 0
    for row in ROWS:
        inputs = own_inputs(kind, row, images, f"{row['answer']}<|eot_id|>")
        labels = inputs["input_ids"].clone()
        labels[:, : own_inputs(kind, row, images)["input_ids"].shape[1]] = -100
        targets = (labels >= 0).sum().item()
        total, count = (
            total + network(**inputs, labels=labels).loss.item() * targets,
            count + targets,
        )
    stage_one.fit("run", *options, *LORA, "--data.global_batch_size=4")
    assert curves("run")["train/loss"] == pytest.approx([total / count], rel=1e-4)
    assert all("lora_" in name and "vis" not in name for name in stored_weights("run"))


@pytest.mark.parametrize("kind", ["idefics3", "mistral3", "smolvlm"])
def test_an_image_is_encoded_once_and_its_rows_equal_whole_ones(stage_one, options, monkeypatch):
    rows = [row | {"question": f"{row['question']} {n}?"} for row in ROWS[:2] for n in range(5)]
    write_rows("rows.jsonl", rows)
    opened, pixels_of_each = [], ImageProcessing.pixels_of_each

    def noting(self, images):
        opened.extend(image.name for image in images)
        return pixels_of_each(self, images)

    monkeypatch.setattr(ImageProcessing, "pixels_of_each", noting)
    runs = {"packed": (), "whole": ("--model.packed=false",)}
    for run, more in runs.items():
        stage_one.test(f"{run}-test", *options, "--data.eval_batch_size=2", *more)
    assert sorted(opened) == ["blue.png", "green.png", "red.png"]
    packed, whole = (read_rows(f"{run}-test/eval/rows/predictions.jsonl") for run in runs)
    assert packed == whole

    for run, more in runs.items():
        stage_one.fit(run, *options, "--data.group_by=image", "--data.global_batch_size=5", *more)
    for tag in ("train/loss", "train/grad_norm"):
        assert curves("packed")[tag] == pytest.approx(curves("whole")[tag], rel=1e-3)


@every_kind
def test_it_resumes_and_exports_with_its_processor(stage_one, kind, options):
    options = (*options, *LORA, "--model.learning_rate=1e-2", "--data.validation_size=1")
    stage_one.fit("run", *options)
    stage_one.fit("run", *options, "--trainer.max_epochs=2", "--ckpt_path=last")
    stage_one("export", "--model=run/export", "--out=merged")
    stage_one("export", "--model=run/checkpoints/last.ckpt", "--out=restored")
    tiny_vision.image("red").save("image.jpg")
    answers = set()
    for export in ("run/export", "merged", "restored"):
        card = run_card(export)
        ours = Answerer(export, precision="32").ask(
            card["question"], image="image.jpg", max_new_tokens=64
        )
        answers |= {ours, card["answer"].strip()}
    assert len(answers) == 1


@pytest.mark.parametrize(
    ("kind", "strategy", "method"), [("idefics3", "fsdp", LORA), ("qwen3_5", "ddp", ())]
)
def test_a_rank_without_an_image_keeps_in_step(stage_one, options, strategy, method):
    options = (*options, *method, "--model.lora_dropout=0")
    stage_one.fit("alone", *options)
    stage_one.fit("shared", *options, "--trainer.strategy", strategy, devices=2)
    for tag in ("train/loss", "train/grad_norm"):
        assert curves("shared")[tag] == pytest.approx(curves("alone")[tag], rel=1e-3)


@pytest.mark.parametrize("kind", ["idefics3"])
def test_the_processors_settings_are_checked_and_exported(stage_one, options):
    whole = "--model.processor_options={do_image_splitting: false}"
    stage_one.fit("run", *options, *LORA, whole, "--model.quantization=nf4")
    assert not AutoProcessor.from_pretrained("run/export").image_processor.do_image_splitting
    assert (
        "<row_1" not in stage_one.inspect(*options, "--model.pretrained=run/export", "--json").out
    )
    assert "<row_1" in stage_one.inspect(*options, "--json").out
    wrong = stage_one.test("other", *options, "--model.processor_options={tiles: 1}", refused=True)
    assert "has no tiles" in wrong.err
    assert "is not for" in stage_one.fit("x", *options, "--model.image_fit=pad", refused=True).err


@pytest.mark.parametrize("kind", ["mistral3"])
def test_a_turned_photograph_gets_the_tokens_of_its_upright_shape(kind, options):
    turned = Image.Exif()
    turned[0x0112] = 6
    image = tiny_vision.image("red", (56, 14))
    image.save("upright.png")
    image.transpose(Image.Transpose.ROTATE_90).save("turned.png", exif=turned)
    model = Answerer(kind, precision="32")
    assert (
        len({model.ask("Who?", image=one, max_new_tokens=6) for one in Path().glob("*.png")}) == 1
    )


@pytest.mark.parametrize("kind", ["idefics3"])
def test_its_attention_can_be_probed(stage_one, options):
    stage_one._stage("test", "attention_probe.yaml", "run", *options)
    rows = read_rows(next(Path("run").glob("eval/*/predictions.jsonl")))
    assert all(row["findings"] for row in rows)


def test_our_own_llava_takes_several_images_too(finished):
    rows, images = write_rows("rows.jsonl", ROWS[:2]), finished.data.parent / "images"
    finished.test("run", "--data.path", rows, "--model.max_new_tokens=6")
    expected = [own_answer(finished.model, row, images) for row in ROWS[:2]]
    assert [row["prediction"] for row in read_rows("run/eval/rows/predictions.jsonl")] == expected


@pytest.mark.parametrize("kind", ["gemma3"])
def test_without_its_processor_it_still_answers_text(cings, kind, options):
    asked = ("ask", "--model", kind, "--question=Who?", "--max_new_tokens=6", "--precision=32")
    whole = cings(*asked).out
    Path(kind, "processor_config.json").unlink()
    alone = cings(*asked)
    assert alone.out == whole and "text alone" in alone.err


@pytest.mark.parametrize("kind", ["idefics3"])
def test_ample_memory_is_not_filled_with_images_that_no_estimate_counts(stage_one, kind, options):
    printed = stage_one.fit("run", *options, "--trainer.device_memory_gb=80").err
    assert "up to 16,384 tokens each" in printed
