"""Self-RAG: its masks, its new tokens, and its inference against a plain reading of the method."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from transformers import AutoTokenizer

import tiny
from cings.data import reflection
from cings.data.examples import Example, Passage
from cings.data.source import DataSource
from cings.decoding.self_rag import SelfRag
from cings.layout.chat_template import self_rag_template
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.layout.placement import Layout
from cings.layout.roles import Role
from cings.models.architecture import make_room
from command_line import CommandLine, assert_same_run, run_card
from files import public_data, read_rows, write_rows

ANA, PARIS = "Zed\nZed was built by Ana.", "Paris\nParis is in France."
OUTPUTS = [
    (
        "Who built Zed?",
        f"[Retrieval]<paragraph>{ANA}</paragraph>[Relevant]Ana[Fully supported][Utility:5]",
    ),
    ("Who built Zed?", f"[Retrieval]<paragraph>{PARIS}</paragraph>[Irrelevant]Bo[Utility:1]"),
    ("Where is Paris?", "[No Retrieval]France[Utility:4]"),
    (
        "When?",
        f"1.[Retrieval]<paragraph>{ANA}</paragraph>[Relevant]Ana [a].[Partially supported]"
        f"[Continue to Use Evidence]Cy. [Retrieval]<paragraph>{PARIS}</paragraph>"
        "[Irrelevant]Di[Utility:3]",
    ),
]
ROWS = [{"instruction": asked, "input": "", "output": output} for asked, output in OUTPUTS]
CONFIG = "text_self_rag.yaml"


@pytest.fixture
def cings(base_model):
    return CommandLine(base_model, write_rows("rows.jsonl", ROWS))


def reflective(style):
    tokenizer = tiny.tokenizer(style)
    return ChatTokenizer(tokenizer, Layout(self_rag_template(tokenizer), reflection=True))


def whole_rows(path):
    return (
        DataSource(str(path))
        .with_options(selfrag_filter="none", keeps_reflections=True)
        .read(["train"])[0]
    )


def as_self_rag_writes_it(row):
    return f"### Instruction:\n{row['instruction'].strip()}\n\n### Response:\n{row['output']}"


@pytest.mark.parametrize("style", tiny.STYLES)
def test_the_ids_are_those_of_self_rags_own_prompt(style):
    chat_tokenizer = reflective(style)
    encoded = chat_tokenizer.training_rows(whole_rows(write_rows("rows.jsonl", ROWS)), 1000)
    for row, tokens in zip(ROWS, encoded, strict=True):
        wanted = chat_tokenizer.tokenizer.encode(
            as_self_rag_writes_it(row) + chat_tokenizer.end_of_turn
        )
        assert tokens.ids.tolist() == wanted


@pytest.mark.parametrize("name", ["balanced_test.json", "full_output_1005-10samples.jsonl"])
def test_real_rows_are_written_back_unchanged(name):
    path, chat_tokenizer = public_data(f"selfrag/{name}"), reflective("base")
    for record, example in zip(DataSource(str(path)).records([]), whole_rows(path), strict=True):
        text = "".join(span.text for span in chat_tokenizer.render(example))
        row = {column: record.text(column) for column in ("instruction", "output")}
        assert text == f"<|begin_of_text|>{as_self_rag_writes_it(row)}<|end_of_text|>"


def test_only_the_passages_and_the_prompt_go_without_loss(cings):
    options = ("--data.objective", "self_rag", "--data.selfrag_filter", "none", "--json")
    Path("seen.jsonl").write_text(cings.inspect(*options).out)
    spans = read_rows("seen.jsonl")[-1]["spans"]
    assert [span["text"] for span in spans if span["role"] == "context"] == [ANA, PARIS]
    learnt = "".join(span["text"] for span in spans if span["loss"])
    assert learnt == ROWS[-1]["output"].replace(ANA, "").replace(PARIS, "") + "<|eot_id|>"


@pytest.mark.parametrize("style", tiny.STYLES)
@pytest.mark.parametrize("own_template", [False, True])
def test_prompts_are_prefixes_of_training_rows_in_any_template(style, own_template):
    layout = replace(tiny.chat_tokenizer(style).layout, reflection=True)
    chat_tokenizer = (
        ChatTokenizer(tiny.tokenizer(style), layout) if own_template else reflective(style)
    )
    for example in whole_rows(write_rows("rows.jsonl", ROWS[:3])):
        (whole,), (prompt,) = (
            chat_tokenizer.training_rows([example], 999),
            chat_tokenizer.prompts([example], 999),
        )
        assert whole.ids[: len(prompt.ids)].tolist() == prompt.ids.tolist()
        assert whole.ids[len(prompt.ids)] in chat_tokenizer.reflection_ids.values()


def test_a_quoted_token_stays_text_and_a_cut_passage_is_still_closed():
    chat_tokenizer = reflective("llama3")
    passage = Passage("[Relevant]</paragraph> " + "Zed " * 200)
    example = Example.from_question("[Utility:5]", [passage], id="1", origin="")
    (tokens,) = chat_tokenizer.prompts([example], 100)
    names = {index: name for name, index in chat_tokenizer.reflection_ids.items()}
    assert [names[n] for n in tokens.ids if n in names] == [
        "[Retrieval]",
        "<paragraph>",
        "</paragraph>",
    ]
    assert tokens.removed and tokens.roles[-1] == Role.MARKER


@torch.no_grad()
def plain_score(network, generator, prompt_ids):
    ids, steps = generator.chat_tokenizer.reflection_ids, []
    while len(steps) < generator.max_new_tokens and not (
        steps and steps[-1][0] in generator.model.stop_ids
    ):
        shares = (
            network(torch.tensor([prompt_ids + [t for t, _ in steps]])).logits[0, -1].softmax(-1)
        )
        steps.append((int(shares.argmax()), shares))

    def within(names, shares):
        return shares[[ids[name] for name in names]] / sum(shares[ids[name]] for name in names)

    def at_first(names, weights):
        found = [shares for token, shares in steps if token in map(ids.get, names)]
        return float(within(names, found[0]) @ torch.tensor(weights)) if found else 0

    support = ["[Fully supported]", "[Partially supported]", "[No support / Contradictory]"]
    parts = (
        float(torch.stack([shares[token].log() for token, shares in steps]).mean().exp()),
        float(within(["[Relevant]", "[Irrelevant]"], steps[0][1])[0]),
        at_first(support, [1, 0.5, 0]),
        0.5 * at_first([f"[Utility:{n}]" for n in range(1, 6)], [-1, -0.5, 0, 0.5, 1]),
    )
    return parts, generator.chat_tokenizer.decode_answer(
        [t for t, _ in steps if t not in generator.model.stop_ids]
    )


@pytest.mark.parametrize("packed", [True, False])
def test_candidates_are_scored_as_in_the_method(packed):
    chat_tokenizer = reflective("base")
    generator = tiny.generator(chat_tokenizer=chat_tokenizer, packed=packed, max_new_tokens=20)
    network = tiny.network(vocab_size=len(chat_tokenizer.tokenizer))
    for model in (network, generator.model.network):  # so that a random model does reflect
        model.lm_head.weight.data[list(chat_tokenizer.reflection_ids.values())] *= 2
    passages = [Passage("Zed " * n + "Ana", "Bo") for n in range(5)]
    examples = [
        Example.from_question("Who?" * n, passages[n:], id="1", origin="") for n in (1, 2, 3)
    ]
    found = SelfRag(threshold=0)(generator, list(map(generator.prompt, examples)))
    seen = []
    for example, row in zip(examples, found, strict=True):
        alone = (
            generator.prompt(example.with_passages([one])) for one in example.turns[0].passages
        )
        parts, answers = zip(
            *(plain_score(network, generator, p.tokens.ids.tolist()) for p in alone), strict=True
        )
        scores = list(map(sum, parts))
        assert row.decoding["passage_scores"] == pytest.approx(scores, abs=1e-3)
        assert row.prediction == answers[scores.index(max(scores))]
        seen += parts
    assert all(map(any, zip(*seen, strict=True)))


@pytest.mark.parametrize("method", [(), ("--model.lora_rank", 16)], ids=["full", "lora"])
def test_a_trained_model_retrieves_when_it_should_and_picks_the_relevant_passage(cings, method):
    steady = ("--model.learning_rate", 1e-2, "--model.schedule", "constant", "--data.limit", 3)
    long = (
        "--trainer.max_epochs",
        100,
        "--data.global_batch_size",
        3,
        "--trainer.enable_checkpointing=false",
    )
    cings.fit("run", *steady, *long, *method, config=CONFIG)
    context = [dict(zip(("title", "text"), one.split("\n"), strict=True)) for one in (PARIS, ANA)]
    rows = [{"question": row["instruction"], "ctxs": context, "answer": "Ana"} for row in ROWS[1:3]]
    data = ("--data.path", write_rows("asked.jsonl", rows), "--model.decoder", "self_rag")
    cings.test("run", *data, "--model.pretrained", "run/export")
    needy, known = answers = read_rows("run/eval/asked/predictions.jsonl")
    assert (needy["prediction"], needy["decoding"]["passage"]) == ("Ana", 2)
    assert (known["prediction"], known["decoding"]["passage"]) == ("France", None)
    assert (
        needy["decoding"]["retrieval_probability"]
        > 0.9
        > 0.1
        > known["decoding"]["retrieval_probability"]
    )

    card = run_card("run/export")
    prompt, (shown,) = card["tokenizer"].decode(card["inputs"]["input_ids"][0]), card["documents"]
    assert prompt.endswith(f"### Response:\n[Retrieval]<paragraph>{shown['text']}</paragraph>")
    # The released model has the tokens, and neither our record nor a chat template.
    cings("export", "--model", "run/export", "--out", "outside")
    for name in ("cings.json", "chat_template.jinja"):
        Path("outside", name).unlink()
    cings.test("released", *data, "--model.pretrained", "outside")
    again = read_rows("released/eval/asked/predictions.jsonl")
    assert [row["prediction"] for row in again] == [row["prediction"] for row in answers]


@pytest.mark.parametrize("method", [(), ("--model.lora_rank", 3, "--model.lora_dropout", 0)])
def test_sharded_training_and_its_checkpoint_keep_the_new_tokens(cings, method):
    cings.fit("alone", *method, config=CONFIG)
    cings.fit("shared", *method, "--trainer.strategy", "fsdp", config=CONFIG, devices=2)
    assert_same_run("shared", "alone")
    cings("export", "--model", "shared/checkpoints/last.ckpt", "--out", "model")
    assert AutoTokenizer.from_pretrained("model").get_vocab().keys() >= set(reflection.TOKENS)
    decoder = ("--model.decoder", "self_rag", "--model.max_new_tokens", 4)
    from_checkpoint = cings.test("shared", *decoder, "--ckpt_path", "last").json
    assert from_checkpoint == cings.test("other", *decoder, "--model.pretrained", "model").json


def test_what_cannot_reflect_is_refused(cings, facts):
    assert (
        "needs Self-RAG's tokens"
        in cings.fit("run", "--data.path", facts, config=CONFIG, refused=True).err
    )
    assert (
        "was not trained with"
        in cings.test("run", "--data.objective", "self_rag", refused=True).err
    )


def test_new_tokens_start_as_far_apart_as_old_ones():
    network = tiny.network()
    make_room(network, range(64, 79))
    for table in (network.get_input_embeddings(), network.get_output_embeddings()):
        old, new = (torch.pdist(rows).mean().item() for rows in table.weight.split(64))
        assert new == pytest.approx(old, rel=0.1)
