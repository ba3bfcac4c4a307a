"""Exports work without cings."""

import shutil
from pathlib import Path

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from transformers import AutoModelForCausalLM, AutoTokenizer

import tiny
from cings import Answerer
from cings.data.examples import Example, Passage
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.models.source import ModelSource
from command_line import run_card, weights
from files import FACTS, read_json, write_rows

CARD_ROW = {
    "question": "Who built the Zed bridge?",
    "context": "The Zed bridge was built by Ana Okoro in 1901.",
    "answers": ["Ana built it."],
}
LORA = ("--model.lora_rank", 16, "--model.lora_dropout", 0)


def own_prompt(export):
    source = ModelSource(export)
    passages = [Passage(CARD_ROW["context"])]
    example = Example.from_question(CARD_ROW["question"], passages, id="", origin="")
    (tokens,) = ChatTokenizer(source.tokenizer, source.layout).prompts([example], 512)
    return tokens.ids.tolist()


@pytest.mark.parametrize(
    ("style", "options"),
    [
        *((style, ()) for style in tiny.STYLES),
        ("llama3", LORA),
        ("qwen", (*LORA, "--data.context_side", "input")),
        ("llama2", ("--data.context_side", "input", "--data.answer_marker", "")),
        ("llama3", ("--data.system", "Say '{it}'.", "--data.answer_marker", '"{So}":')),
    ],
    ids=str,
)
def test_the_cards_example_builds_our_prompt_answers_and_stops(cings, style, options):
    # Stored sampling settings, and a pad token that is also the end of text, must do no harm.
    base = tiny.save_model(Path("base"), style, pad_token_id=tiny.tokenizer(style).eos_token_id)
    (base / "generation_config.json").write_text('{"do_sample": true, "temperature": 50.0}')
    rows = write_rows("rows.jsonl", [CARD_ROW])
    cings.overfit("run", "--model.pretrained", base, "--data.path", rows, *options)

    card = run_card("run/export")
    prompt = card["inputs"]["input_ids"][0].tolist()
    assert prompt == own_prompt("run/export")
    assert card["answer"].strip() == "Ana built it."
    assert card["output"][0, -1] == card["tokenizer"].eos_token_id
    assert card["output"].shape[1] < len(prompt) + 10


def test_the_cards_advice_for_questions_without_context_holds(trained):
    tokenizer = AutoTokenizer.from_pretrained(trained)
    messages = [{"role": "user", "content": FACTS[4]["question"]}]
    inputs = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    output = AutoModelForCausalLM.from_pretrained(trained).generate(**inputs, max_new_tokens=20)
    assert tokenizer.decode(output[0, inputs["input_ids"].shape[1] :]) == "France<|eot_id|>"


@pytest.mark.parametrize("tied", [False, True])
def test_a_merged_adapter_gives_the_adapters_logits(cings, tied):
    base = tiny.save_model(Path("base"), tie_word_embeddings=tied)
    cings.fit("run", "--model.pretrained", base, "--model.learning_rate", 1e-2, *LORA)
    cings("export", "--model", "run/export", "--out", "merged")

    ids = torch.tensor([own_prompt("merged")])
    expected = AutoPeftModelForCausalLM.from_pretrained("run/export")(ids).logits
    by_peft = AutoPeftModelForCausalLM.from_pretrained("run/export").merge_and_unload()
    for merged in (AutoModelForCausalLM.from_pretrained("merged"), by_peft):
        torch.testing.assert_close(merged(ids).logits, expected, rtol=1e-4, atol=1e-4)
    assert (AutoModelForCausalLM.from_pretrained(base)(ids).logits - expected).abs().max() > 0.1
    assert read_json("merged/cings.json") == read_json("run/export/cings.json")


def test_lora_leaves_the_embeddings_alone_if_the_model_knows_the_template(cings):
    cings.fit("run", "--model.pretrained", tiny.save_model(Path("base"), "base"), *LORA)
    assert all("lora_" in name for name in weights("run"))


def test_an_adapter_finds_its_base_from_another_folder(cings, monkeypatch):
    cings.fit("run", "--model.pretrained", tiny.save_model(Path("base")), *LORA)
    expected = Answerer("run/export").ask("Who?", max_new_tokens=5)
    monkeypatch.chdir("run")
    assert Answerer("export").ask("Who?", max_new_tokens=5) == expected


@pytest.mark.parametrize("method", [(), LORA], ids=["full", "lora"])
def test_training_goes_on_from_an_adapter(cings, method):
    cings.overfit("first", *LORA)
    cings.fit("second", "--model.pretrained", "first/export", "--model.learning_rate", 0, *method)
    assert Answerer("second/export").ask(FACTS[1]["question"], FACTS[1]["context"]) == "Bo"


def test_a_smaller_export_keeps_tied_weights_tied(cings):
    base = tiny.save_model(Path("base"), tie_word_embeddings=True)
    cings.fit("run", "--model.pretrained", base, "--model.export_dtype", "bfloat16")
    assert {tensor.dtype for tensor in weights("run").values()} == {torch.bfloat16}
    assert "lm_head.weight" not in weights("run")
    assert AutoModelForCausalLM.from_pretrained("run/export").dtype == torch.bfloat16


def test_an_architecture_on_the_plain_path_trains_and_answers(cings):
    base = tiny.save_model(Path("base"), architecture="olmo")
    said = cings.overfit("run", "--model.pretrained", base).err
    assert "plain path, with padded batches: packed attention is not verified for this olmo" in said
    assert Answerer("run/export").ask(FACTS[1]["question"], FACTS[1]["context"]) == "Bo"


def test_export_gives_an_earlier_export_the_template_for_documents(cings, trained):
    old = Path(shutil.copytree(trained, "old"))
    (old / "chat_template.jinja").write_text(tiny.tokenizer("llama3").chat_template)
    cings("export", "--model", old, "--out", "new")
    assert run_card("new")["inputs"]["input_ids"][0].tolist() == own_prompt("old")


def test_a_template_that_is_borrowed_from_an_export_is_not_wrapped_twice(cings, trained):
    cings.fit("run", "--data.chat_template", trained)
    templates = (Path(one, "chat_template.jinja").read_text() for one in (trained, "run/export"))
    assert len(set(templates)) == 1
