"""Our text and our prompts against `apply_chat_template`, for each quirk that templates have."""

import datetime
import json
import re
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import pytest
import time_machine
import yaml
from jinja2 import TemplateError
from lightning import Trainer
from transformers import AutoTokenizer

import tiny
from cings.data.examples import Example, Passage, Turn
from cings.data.reasoning import split_reasoning
from cings.errors import CingsError
from cings.layout.input_spec import InputSpec
from cings.layout.roles import Role
from cings.layout.serving_template import serving_template
from cings.models import layout_choice
from cings.models.layout_choice import LayoutChoice
from datamodules import TextDataModule
from files import CONFIGS, public_data, read_rows, write_rows
from lightning_modules import TextModule


def template(reply, prompt, opening=""):
    return (
        opening + "{% for m in messages %}{% if m.role != 'assistant' %}"
        "<|{{ m.role }}|>{{ m.content }}<|end|>{% else %}" + reply + "{% endif %}{% endfor %}"
        "{% if add_generation_prompt %}" + prompt + "{% endif %}"
    )


STAND_INS = {
    # The last reply has a block of reasoning, which is empty if need be.
    "block": template(
        "<|bot|>{% if loop.last %}<think>{{ m.reasoning_content }}</think>{% endif %}"
        "{{ m.content }}<|end|>",
        "<|bot|><think>{% if enable_thinking is false %}</think>{% endif %}",
    ),
    # The model chooses a channel, and earlier replies end otherwise than the last.
    "channels": template(
        "<|bot|>{% if m.thinking and loop.last %}<|to|>self<|say|>{{ m.thinking }}<|end|><|bot|>"
        "{% endif %}<|to|>all<|say|>{{ m.content }}{{ '<|stop|>' if loop.last else '<|end|>' }}",
        "<|bot|>",
    ),
    "no_end": template("<|bot|>{{ m.content }}", "<|bot|>"),
    "two_ends": template("<|bot|>{{ m.content }}</reply><|end|>", "<|bot|>"),
    "dated": template("<|bot|>{{ m.content }}<|end|>", "<|bot|>", "{{ strftime_now('%d %b') }}"),
    "always_reasons": template("<|bot|>{{ m.content }}<|end|>", "<|bot|><think>"),
}
# fmt: off
PUBLISHED = [
    "cohere", "cohere2", "deepseekv3", "diffusion_gemma", "gemma", "gemma3", "glm4moe", "gptoss",
    "lfm2", "lfm2_2_5", "llama3", "llama3_1", "llama3_2", "nemotron_3_nano", "nemotron_3_super",
    "nemotron_3_ultra", "phi3", "phi3_5", "qwen2_5", "qwen2_5_vl", "qwen3", "qwen3_5_nothink",
    "qwen3_5_think", "qwen3_6", "qwen3_instruct_2507", "qwen3_vl",
]
# fmt: on
every_template = pytest.mark.parametrize("name", [*STAND_INS, *PUBLISHED])
FOUND, THOUGHT = Passage("Ana built Zed."), "<think>\nIt says so.\n</think>\n\nAna"


def source_of(name):
    if name in STAND_INS:
        return STAND_INS[name]
    return public_data(f"chat_templates/{name}.jinja", "grounding").read_text()


def spec_of(name, fitting=True, **choice):
    tokenizer, source = deepcopy(tiny.tokenizer("base")), source_of(name)
    marks = re.findall(r"<[|\uff5c][^<>{ ]+>|<\w+\|>|<\w+_of_turn>", f"{source}<|user|><|system|>")
    tokenizer.add_tokens([one for one in marks if "RESPONSE" not in one], special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>", "</reply>", *(m for m in marks if "RESP" in m)])
    tokenizer.chat_template = source
    return LayoutChoice(**choice).applied(InputSpec.of_tokenizer(tokenizer), fitting)


def messages_of(example):
    messages = [{"role": "system", "content": example.system}] * bool(example.system)
    for turn in example.turns:
        reasoning, answer = split_reasoning(turn.response)
        apart = {"reasoning_content": reasoning, "thinking": reasoning} if reasoning else {}
        messages += [
            {"role": "user", "content": turn.question},
            {"role": "assistant", "content": answer, **apart},
        ]
    return messages


def written(spec, messages, **options):
    return spec.tokenizer.apply_chat_template(messages, tokenize=False, **options)


def text_of(spec, example, *roles):
    (tokens,) = spec.chat_tokenizer.training_rows([example], 10_000)
    spans = spec.chat_tokenizer.decode_spans(tokens)
    return "".join(span.text for span in spans if span.role in (roles or Role))


def prompt_of(spec, example):
    (tokens,) = spec.chat_tokenizer.prompts([example], 10_000)
    return spec.tokenizer.decode(tokens.ids)


def assert_same_text(spec, example, **options):
    """Ours stops at the end of turn, and has one even if the template does not."""
    ours, own = text_of(spec, example), written(spec, messages_of(example), **options)
    end = spec.chat_tokenizer.end_of_turn
    assert ours.endswith(end)
    assert ours == own + end or (own.startswith(ours) and "Ana" not in own[len(ours) :])


@every_template
@pytest.mark.parametrize("system", ["", "Be brief."])
@pytest.mark.parametrize("history", [(), (Turn("Hello?", ("Yes.",)),)], ids=["one", "several"])
def test_text_and_prompt_are_the_templates_own(name, system, history):
    spec, example = spec_of(name), Example("", (*history, Turn("Who?", ("Ana",))), system)
    try:
        written(spec, asked := messages_of(example)[:-1])
    except TemplateError as error:
        with pytest.raises(CingsError, match=str(error)):
            text_of(spec, example)
        return
    assert_same_text(spec, example)
    assert prompt_of(spec_of(name, fitting=False), example) in [
        written(spec, asked, add_generation_prompt=True, **variables)
        for variables in ({}, {"enable_thinking": False})
    ]
    assert text_of(spec, example).startswith(prompt_of(spec, example))


@pytest.mark.parametrize("name", ["idefics3", "llava_next"])
def test_a_template_for_a_processor_is_refused_for_text(name):
    with pytest.raises(CingsError, match="cannot write the messages"):
        spec_of(name)


@every_template
def test_reasoning_is_kept_once_and_read_back(name):
    spec = spec_of(name)
    example = Example("", (Turn("Hello?", ("<think>Hm.</think>Yes.",)), Turn("Who?", (THOUGHT,))))
    if not spec.template.places_reasoning:
        assert THOUGHT in text_of(spec, example, Role.RESPONSE)
        return
    assert_same_text(spec, example, enable_thinking=True)
    builder = spec_of(name, reasoning=True)
    options = {"add_generation_prompt": True, "enable_thinking": True}
    assert prompt_of(builder, example) == written(spec, messages_of(example)[:-1], **options)
    for row in (example, example.with_passages([FOUND])):
        (whole,) = builder.chat_tokenizer.training_rows([row], 10_000)
        (prompt,) = builder.chat_tokenizer.prompts([row], 10_000)
        assert whole.ids[: len(prompt.ids)].tolist() == prompt.ids.tolist()
        said = whole.ids[len(prompt.ids) : -1].tolist()
        assert split_reasoning(builder.chat_tokenizer.decode_answer(said)) == ("It says so.", "Ana")
        assert not split_reasoning(builder.chat_tokenizer.decode_answer(said[:8], True))[1]


@every_template
@pytest.mark.parametrize("passages", [[], [FOUND]], ids=["bare", "grounded"])
def test_an_answer_is_read_back_and_an_export_prompts_as_we_do(name, passages):
    spec = spec_of(name)
    example = Example.from_question("Who?", passages, ("Ana",), id="", origin="")
    (whole,) = spec.chat_tokenizer.training_rows([example], 10_000)
    said = whole.ids[whole.roles == Role.RESPONSE][:-1].tolist()
    assert spec.chat_tokenizer.decode_answer(said) == "Ana"
    for reasons in {False, spec.template.places_reasoning}:
        one = replace(spec, layout=spec.layout.with_reasoning(reasons))
        options = {"documents": [found.as_json() for found in passages]}
        options |= {"chat_template": serving_template(one.chat_tokenizer)}
        served = written(one, messages_of(example)[:-1], add_generation_prompt=True, **options)
        assert served == prompt_of(one, example)


def test_passages_open_the_reasoning_and_stay_where_it_is_dropped():
    turn = Turn("Who?", (FOUND, THOUGHT))
    spec, example = spec_of("block"), Example("", (turn, turn))
    asked, context = "<|user|>Who?<|end|><|bot|>", "## Context Ana built Zed. ## Answer"
    assert text_of(spec, example) == (
        f"{asked}{context} Ana<|end|>{asked}<think>{context} It says so.</think>Ana<|end|>"
    )
    assert text_of(spec, example, Role.RESPONSE) == " Ana<|end|> It says so.</think>Ana<|end|>"


def test_an_end_that_is_not_the_models_own_carries_no_loss():
    example = Example("", (Turn("Hello?", ("Yes.",)), Turn("Who?", ("Ana",))))
    assert text_of(spec_of("channels"), example, Role.RESPONSE) == "Yes.<|to|>all<|say|>Ana<|stop|>"


def save_model(name):
    tokenizer = spec_of(name).tokenizer
    tokenizer.save_pretrained(name)
    tiny.network(vocab_size=len(tokenizer)).save_pretrained(name)
    return name


def test_a_model_that_learnt_to_reason_is_asked_to(cings):
    reply = {"role": "assistant", "content": "Ana", "reasoning_content": "Zed was built by Ana."}
    row = {"messages": [{"role": "user", "content": "Who?"}, reply], "context": "Zed opened."}
    options = ("--data.path", write_rows("rows.jsonl", [row]))
    cings.overfit("run", "--model.pretrained", save_model("channels"), *options)
    layout = json.loads(Path("run/export/cings.json").read_text())["layout"]
    assert layout["reasoning"] == "after_passages"
    cings.test("run", "--model.pretrained", "run/export", *options)
    (answer,) = read_rows("run/eval/rows/predictions.jsonl")
    assert (answer["reasoning"], answer["prediction"]) == ("Zed was built by Ana.", "Ana")
    refusal = cings.test("other", "--data.reasoning=true", refused=True)
    assert "a place for reasoning" in refusal.err


def test_a_run_keeps_its_first_day(cings):
    options = ("--model.pretrained", save_model("dated"), "--model.schedule=constant")
    with time_machine.travel(datetime.datetime(2026, 1, 31, 12)):
        cings.fit("run", *options)
    cings.fit("run", *options, "--trainer.max_epochs=2", "--ckpt_path=last")
    asked = [{"role": "user", "content": "Who?"}]
    served = AutoTokenizer.from_pretrained("run/export").apply_chat_template(asked, tokenize=False)
    assert served.startswith("31 Jan")


def test_a_plain_trainer_keeps_it_too(facts):
    def fit(epochs, **options):
        module, data = TextModule("dated"), TextDataModule(str(facts))
        trainer = Trainer(max_epochs=epochs, accelerator="cpu", logger=False)
        trainer.fit(module, datamodule=data, **options)
        return module, trainer.checkpoint_callback.best_model_path

    save_model("dated")
    with time_machine.travel(datetime.datetime(2026, 1, 31, 12)):
        _, checkpoint = fit(1)
    assert fit(2, ckpt_path=checkpoint)[0].record.layout.date == "2026-01-31"


def test_the_papers_backbone_gets_its_authors_layout_and_no_other_does(monkeypatch):
    authors = yaml.safe_load((CONFIGS / "models/llama3_1_8b.yaml").read_text())
    backbone, paper = authors["model"]["pretrained"], authors["data"]
    published = {paper["chat_template"]: STAND_INS["no_end"], "mine": STAND_INS["two_ends"]}
    monkeypatch.setattr(layout_choice, "_template", lambda name, _: published[name])  # It is gated.
    other = InputSpec.of_tokenizer(tiny.tokenizer("base"))

    def layout(name, **choice):
        chosen = LayoutChoice(**choice).applied(replace(other, name=name), fitting=True).layout
        return chosen.chat_template, chosen.system

    assert layout(backbone) == (STAND_INS["no_end"], paper["system"])
    assert layout(backbone, system="Mine") == (STAND_INS["no_end"], "Mine")
    assert layout(backbone, chat_template="mine") == (STAND_INS["two_ends"], other.layout.system)
    assert layout("another") == (other.layout.chat_template, other.layout.system)
