"""The probe against transformers' eager attention, and on attention that is planted."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import tiny
from cings.data.examples import Example, Passage
from cings.layout.roles import Role
from cings.probe.attention import (
    AttentionTally,
    query_count,
    segments_of,
    sinks_in,
    visit_attention,
)
from cings.probe.probe import Probe
from command_line import curves, events
from files import FACTS, read_json, read_rows

WINDOWED = {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}


@pytest.mark.parametrize(
    ("architecture", "settings", "packed"),
    [
        ("llama", {}, True),
        ("llama", {}, False),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, True),
        ("gemma3_text", WINDOWED, True),
        ("gemma2", WINDOWED | {"attn_logit_softcapping": None}, False),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("error:`past_key_values` is deprecated")
@pytest.mark.parametrize("answer", [[9], [9, 30, 11, 12]], ids=len)
def test_rows_equal_those_of_eager_attention(architecture, settings, packed, answer):
    generator, prompt, found = (
        tiny.generator(architecture, packed=packed, **settings),
        [*range(40, 52)],
        [],
    )
    visit_attention(generator.model, prompt, answer, None, lambda _, weights: found.append(weights))
    network = tiny.network(architecture, len(generator.chat_tokenizer.tokenizer), **settings)
    network.set_attn_implementation("eager")
    whole = network(torch.tensor([prompt + answer[:-1]]), output_attentions=True).attentions
    torch.testing.assert_close(
        torch.stack(found), torch.cat(whole)[:, :, -len(answer) :], atol=1e-5, rtol=1e-4
    )
    assert torch.stack(found).sum(-1).allclose(torch.tensor(1.0))
    assert not torch.stack(found).triu(len(prompt)).any()


def test_a_planted_sink_is_reported_apart():
    roles = np.array([Role.TEMPLATE, Role.INSTRUCTION, Role.CONTEXT, Role.CONTEXT, Role.RESPONSE])
    chosen = torch.tensor([[0.6, 0.15, 0.13, 0.12, 0.0, 0.0], [0.5, 0.0, 0.1, 0.0, 0.1, 0.3]])
    ignored = torch.eye(6)[[1, 1]]
    tally = AttentionTally(segments_of(roles, 2, sink_tokens=1), layers=[1], heads=[0])
    tally.add(0, torch.stack([ignored, ignored]))
    tally.add(1, torch.stack([chosen, ignored]))
    found = tally.findings()
    assert found["most"] == {"context": 0.5, "response": 0.5, "other": 0}
    assert found["most_with_sinks"] == {"context": 0, "response": 0, "other": 1}
    assert found["peak"] == {"context": 0, "response": 0.5, "other": 0.5}
    assert found["mass"] == pytest.approx(
        {"context": 0.175, "response": 0.15, "other": 0.125, "sink": 0.55}
    )
    assert found["context_by_head"] == [[0, 0], [0.175, 0]]


def planted(sinks, length=200, rows=34):
    """The last tokens look at the sinks, at themselves, and each at another token of a passage."""
    weights = torch.ones(length, length).tril()
    weights *= 0.15 / weights.sum(dim=1, keepdim=True)
    weights += 0.1 * torch.eye(length) + 0.15 * torch.eye(length).roll(-100, dims=1).tril()
    weights[:, sinks] += 0.6 / len(sinks)
    return weights[None, -rows:]


@pytest.mark.parametrize("sinks", [[0], [0, 1, 2, 3], [0, 30]], ids=str)
@pytest.mark.parametrize("sink_tokens", [0, 1])
@pytest.mark.parametrize("layers", [[0], [1], [0, 1]], ids=str)
def test_sinks_are_found_wherever_they_are_and_whatever_the_options(sinks, sink_tokens, layers):
    roles = np.array([*[Role.TEMPLATE] * 10, *[Role.CONTEXT] * 185, *[Role.MARKER] * 4])
    tally = AttentionTally(segments_of(roles, 2, sink_tokens), layers, [0], query_count(roles))
    tally.add(0, planted(sinks))
    tally.add(1, planted([0]))
    found = tally.findings()
    assert found["sinks"] == sinks
    assert found["most"]["context"] == found["most_with_sinks"]["other"] == 1


@pytest.mark.parametrize("length", [2, 5, 12, 40, 300])
def test_even_attention_has_no_sink(length):
    weights = torch.ones(length, length).tril()
    rows = weights[length - query_count(np.zeros(length, np.uint8)) :]
    assert not sinks_in(rows / rows.sum(dim=1, keepdim=True)).any()


def test_looking_for_sinks_changes_no_weight_of_the_answer():
    generator = tiny.generator()
    example = Example.from_question("Who?", [Passage("Ana built Zed.")], id="1", origin="")
    prompt, layers = generator.prompt(example), []
    (answer,), (row,) = generator.together([prompt]), Probe()(generator, [prompt], [prompt])
    ids = prompt.tokens.ids.tolist()
    visit_attention(generator.model, ids, answer, None, lambda _, weights: layers.append(weights))
    mapped = torch.tensor(row.findings["map"]["weights"])
    torch.testing.assert_close(mapped, torch.stack(layers).mean(dim=(0, 1)), atol=1e-4, rtol=0)


@torch.no_grad()
def test_the_fall_in_log_probability_is_that_of_plain_passes():
    generator = tiny.generator()
    network = tiny.network(vocab_size=len(generator.chat_tokenizer.tokenizer))
    texts = [["Zed was built by Ana."], ["Paris is in France."], ["Zed was built by Ana."], []]
    examples = [
        Example.from_question("Who?", map(Passage, one), id="1", origin="") for one in texts
    ]
    prompts = [replace(generator.prompt(one), number=n) for n, one in enumerate(examples)]
    (answer,) = generator.together(prompts[:1])

    def plain(prompt):
        ids = prompt.tokens.ids.tolist()
        logits = network(torch.tensor([ids + answer])).logits[0, len(ids) - 1 : -1]
        return float(logits.log_softmax(-1)[range(len(answer)), answer].sum())

    rows = Probe()(generator, prompts, prompts)
    wanted = {
        "given": plain(prompts[0]),
        "removed": plain(prompts[3]),
        "swapped": plain(prompts[1]),
    }
    assert rows[0].findings["log_probability"] == pytest.approx(wanted, rel=1e-4)
    assert list(rows[3].findings["log_probability"]) == ["given"]


def probe(command_line, root, *options, **how):
    brief = ("--model.max_new_tokens", 24, "--model.maps", 1)
    return command_line._stage("test", "attention_probe.yaml", root, *brief, *options, **how)


def test_shares_are_taken_per_row_and_reach_tensorboard_and_the_page(cings, trained):
    model = ("--model.pretrained", trained)
    cings.test("run", *model)
    scores = probe(cings, "run", *model, "--model.layers", "[-1]").json["facts-attention"]
    assert read_json("run/metrics.json").keys() == {"facts", "facts-attention"}
    rows = read_rows("run/eval/facts-attention/predictions.jsonl")
    assert [row["prediction"] for row in rows] == [fact["answers"][0] for fact in FACTS]
    for name in ("context", "response", "other"):
        assert scores[name] == pytest.approx(
            100 * np.mean([row["findings"]["most"][name] for row in rows])
        )
    assert scores["context"] + scores["response"] + scores["other"] == pytest.approx(100)
    assert (scores["layers"], scores["heads"], scores["sink_tokens"]) == ([1], [0, 1, 2, 3], 1)
    assert scores["fall_if_swapped"] > 0.5  # Two rows differ only in their passages.
    assert events("run").Tags()["images"] == ["facts-attention/layers", "facts-attention/row a"]

    sharded = ("--trainer.strategy", "fsdp", "--data.eval_batch_size", 2, "--model.layers", "[1]")
    again = probe(cings, "other", *model, *sharded, devices=2).json["facts-attention"]
    assert again["context_mass"] == pytest.approx(scores["context_mass"], rel=1e-4)
    cings("compare", "run", "other", "--out", "report")
    assert Path("report/report.html").read_text().count("data:image/png") == 4
    assert "changed: probe" in probe(cings, "run", *model, refused=True).err
    assert "from -2 to 1" in probe(cings, "bad", "--model.layers", "[2]", refused=True).err


def test_for_a_vlm_the_image_is_the_context(finished):
    (scores,) = probe(finished, "run").json.values()
    first, *_, without = read_rows("run/eval/chats-attention/predictions.jsonl")
    drawn = first["findings"]["map"]
    assert [n for n, segment in enumerate(drawn["segments"]) if segment == 0] == drawn["patches"]
    assert len(drawn["patches"]) == 4 and without["findings"]["mass"]["context"] == 0
    assert scores["fall_if_swapped"] > 0.5 and Path("run/eval/chats-attention/map-1.png").exists()


def test_it_runs_during_training_and_changes_nothing(cings):
    held = ("--data.validation_size", 2, "--trainer.max_epochs", 2, "--model.max_new_tokens", 2)
    cings.fit("plain", *held)
    cings.fit("run", *held, "--model.probe_attention", "true")
    assert curves("run")["train/loss"] == curves("plain")["train/loss"]
    assert len(set(curves("run")["attention/context_mass"])) == 2
    assert "attention/layers" in events("run").Tags()["images"]


def test_a_model_without_attention_is_refused(cings):
    model = tiny.save_model(Path("model"), architecture="mamba")
    assert "no attention" in probe(cings, "run", "--model.pretrained", model, refused=True).err
