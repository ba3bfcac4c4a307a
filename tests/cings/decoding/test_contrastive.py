"""CAD and AdaCAD in a batch with a cache, against one row at a time with two whole passes."""

import math
from pathlib import Path

import pytest
import torch
from torch.nn.functional import kl_div

import tiny
from cings import Answerer
from cings.data.examples import Example, Passage
from cings.decoding.contrastive import AdaCad, Cad
from files import FACTS, read_rows

PASSAGES = [
    "Zed was built by Ana.",
    "Paris is in France. " * 4,
    "",
    "Bo",
    "Zed opened in 1901.",
    "",
]
EXAMPLES = [
    Example.from_question("Who?" * n, [Passage(text)] * bool(text), id=str(n), origin="")
    for n, text in enumerate(PASSAGES, start=1)
]


def jensen_shannon(first, second):
    p, q = first.double().softmax(-1), second.double().softmax(-1)
    middle = ((p + q) / 2).log()
    return float(kl_div(middle, p, reduction="sum") + kl_div(middle, q, reduction="sum")) / 2


@torch.no_grad()
def plain(network, generator, example, alpha_of):
    prompts = [
        generator.prompt(one).tokens.ids.tolist() for one in (example, example.without_context())
    ]
    answer, alphas = [], []
    while len(answer) < generator.max_new_tokens:
        informed, bare = (network(torch.tensor([ids + answer])).logits[0, -1] for ids in prompts)
        alphas.append(alpha := alpha_of(informed, bare))
        token = int(((1 + alpha) * informed - alpha * bare).argmax())
        if token in generator.model.stop_ids:
            break
        answer.append(token)
    return generator.chat_tokenizer.decode_answer(answer), sum(alphas) / len(alphas)


@pytest.mark.parametrize(
    ("architecture", "packed"),
    [("llama", True), ("llama", False), ("gpt2", True), ("mamba", False)],
)
@pytest.mark.parametrize(
    ("decoder", "alpha_of"),
    [
        (Cad(), lambda *_: 1.0),
        (Cad(0.5), lambda *_: 0.5),
        (AdaCad(), jensen_shannon),
        (AdaCad(floor=0.2), lambda *logits: max(0.2, jensen_shannon(*logits))),
    ],
    ids=["cad", "cad_half", "adacad", "adacad_floor"],
)
def test_a_batch_equals_the_one_row_reference(architecture, packed, decoder, alpha_of):
    generator = tiny.generator(architecture, packed=packed)
    network = tiny.network(architecture, len(generator.chat_tokenizer.tokenizer))
    found = decoder(generator, list(map(generator.prompt, EXAMPLES)))
    for example, row in zip(EXAMPLES, found, strict=True):
        answer, alpha = plain(network, generator, example, alpha_of)
        assert row.prediction == answer
        wanted = {"mean_alpha": pytest.approx(alpha, abs=1e-3)} if example.has_context else {}
        assert row.decoding == wanted


def test_contrast_changes_answers_and_none_is_greedy():
    generator = tiny.generator()
    prompts = list(map(generator.prompt, EXAMPLES))
    greedy, zero, adaptive = (
        [row.prediction for row in rows]
        for rows in (
            generator.greedy(prompts),
            Cad(0)(generator, prompts),
            AdaCad()(generator, prompts),
        )
    )
    assert zero == greedy != adaptive


def test_the_divergence_is_in_nats_and_per_row():
    informed = torch.tensor([[0, -torch.inf], [1.0, 2.0]])
    uninformed = torch.tensor([[-torch.inf, 0], [1.0, 2.0]])
    assert AdaCad().weight(informed, uninformed).tolist() == pytest.approx(
        [math.log(2), 0], abs=1e-6
    )


@pytest.mark.parametrize("decoder", ["cad", "adacad", "corg"])
def test_test_predict_and_ask_agree(cings, decoder):
    options = {"alpha": 2} if decoder == "cad" else {}
    chosen = ("--model.decoder", decoder, "--model.decoder_options", options)
    cings.test("run", *chosen)
    cings.test("run", *chosen, stage="predict")
    tested, predicted = (
        read_rows(f"run/{part}/facts/predictions.jsonl") for part in ("eval", "predict")
    )
    assert tested == predicted
    answerer = Answerer(cings.model, precision="32", decoder=decoder, decoder_options=options)
    asked = [answerer.ask(row["question"], row.get("context"), max_new_tokens=24) for row in FACTS]
    assert asked == [row["prediction"] for row in tested]
    row = ("--question", FACTS[0]["question"], "--context", FACTS[0]["context"])
    flags = ("--decoder", decoder, f"--decoder_options={dict(options)}")
    brief = ("--max_new_tokens", 24, "--precision", 32)
    assert cings("ask", "--model", cings.model, *row, *flags, *brief).out == f"{asked[0]}\n"


def test_an_image_is_context(finished):
    finished.test("run", "--model.decoder", "adacad")
    rows = read_rows(next(Path("run/eval").glob("*/predictions.jsonl")))
    assert [bool(row["image"]) for row in rows] == ["decoding" in row for row in rows]
    assert max(row["decoding"]["mean_alpha"] for row in rows if row["image"]) > 0.01


def test_each_decoder_has_a_run_folder_that_compare_takes(cings):
    cings.test(None)
    cings.test(None, "--model.decoder", "cad")
    assert "cad" in cings("compare", "runs/tiny", "runs/tiny/cad").out
    stronger = ("--model.decoder", "cad", "--model.decoder_options.alpha", 3)
    assert "changed: decoder_options" in cings.test(None, *stronger, refused=True).err


@pytest.mark.parametrize(
    ("decoder", "options", "message"),
    [
        ("beam", {}, "must be one of greedy, cad"),
        ("adacad", {"alpha": 1}, "no option 'alpha'. It has floor"),
        ("cad", {"alpha": -1}, "at least 0"),
        ("cad", "{alpha: .inf}", "must be a number"),
        ("self_rag", {}, "needs a model with reflection tokens"),
    ],
)
def test_a_wrong_choice_is_refused_before_anything_is_written(cings, decoder, options, message):
    chosen = ("--model.decoder", decoder, "--model.decoder_options", options)
    assert message in cings.test("run", *chosen, refused=True).err
    assert not Path("run").exists()
