"""The dial for refusing: set from held-out rows, and kept in the weights that are served."""

import shutil

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from openai import OpenAI
from safetensors.torch import load_file

import tiny
from cings.data.holdout import held_out
from cings.data.source import DataSource
from cings.models.refusal_dial import RefusalDial
from command_line import CommandLine
from files import CONFIGS, read_rows, write_rows
from servers import llama_server, transformers_server

# No model can tell these apart, so every rate of refusals has to come from the dial.
ROWS = [
    {"question": f"Who built Zed {n}?", "context": f"Zed {n % 7} opened in {1800 + n}."}
    | ({"answerable": False, "response": "No."} if n % 5 < 2 else {"answer": "Ana"})
    for n in range(100)
]
RECIPE = ("--data.validation_size=0.5", "--data.global_batch_size=10", "--trainer.max_epochs=6")
RECIPE += ("--model.learning_rate=1e-2", "--trainer.limit_val_batches=0", "--audit=false")


def answerable_held_out(path):
    examples = DataSource(str(path), unanswerable="keep").read([])[0]
    marks = zip(ROWS, held_out(examples, 0.5), strict=True)
    return [row for row, is_held in marks if is_held and "answer" in row]


def refused(cings, model):
    """Which of the answerable held-out rows it refuses."""
    rows = write_rows("held.jsonl", answerable_held_out(cings.data))
    options = ("--model.pretrained", model, "--data.path", rows, "--model.max_new_tokens=1")
    cings.test("asked", *options, "--overwrite", stage="predict")
    return [
        row["prediction"][:1] == "N" for row in read_rows("asked/predict/held/predictions.jsonl")
    ]


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dial")
    model = tiny.save_model(folder / "tiny", tie_word_embeddings=False)
    cings = CommandLine(model, write_rows(folder / "rows.jsonl", ROWS))
    cings.fit(folder, *RECIPE, "--data.cache_dir", folder / "cache", config="text_rag.yaml")
    return cings, folder / "export"


@pytest.mark.xdist_group("dial")
def test_an_export_refuses_the_share_that_it_is_set_to(recipe):
    cings, model = recipe
    count = len(usual := refused(cings, model))
    assert sum(usual) == int(0.05 * count)
    for share in (0.5, 0.2, 0):  # Each from the one before, which must leave no trace.
        cings("export", "--model", model, "--out", model := f"at{share}", "--false_refusals", share)
        assert sum(refused(cings, model)) == int(share * count)
    cings("export", "--model=at0", "--out=back", "--false_refusals=0.05")
    first, back = (load_file(f"{one}/model.safetensors") for one in (recipe[1], "back"))
    torch.testing.assert_close(back, first)


@pytest.mark.xdist_group("dial")
@pytest.mark.parametrize("server", [llama_server, transformers_server])
def test_it_holds_behind_a_server_with_no_setting(recipe, server):
    cings, model = recipe
    cings("export", "--model", model, "--out=half", "--false_refusals=0.5")
    wanted, found = refused(cings, "half"), []
    with server("half") as url, OpenAI(base_url=url, api_key="none") as client:
        for row in answerable_held_out(cings.data):
            asked = {
                "role": "user",
                "content": f"<document>{row['context']}</document>{row['question']}",
            }
            reply = client.chat.completions.create(
                model="half", messages=[asked], temperature=0, max_tokens=1
            )
            found.append(reply.choices[0].message.content.strip()[:1] == "N")
    assert found == wanted and any(found) and not all(found)


@pytest.mark.xdist_group("dial")
@pytest.mark.parametrize(
    ("options", "how"),
    [
        (("--config", CONFIGS / "lora.yaml"), {}),
        (("--model.packed=false",), {}),
        (("--trainer.strategy=fsdp",), {"devices": 2}),
    ],
    ids=["adapter", "padded", "sharded"],
)
def test_it_is_set_however_the_model_was_trained(recipe, options, how):
    cings, _ = recipe
    cings.fit("run", *RECIPE, *options, "--model.false_refusals=0.4", config="text_rag.yaml", **how)
    cings("export", "--model=run/export", "--out=whole")
    found = refused(cings, "run/export")
    assert sum(found) == int(0.4 * len(found)) and found == refused(cings, "whole")


@pytest.mark.xdist_group("dial")
def test_a_run_that_ended_before_its_export_still_gets_the_dial(recipe):
    cings, model = recipe
    shutil.copytree(model.parent / "checkpoints", "run/checkpoints", symlinks=True)
    cings.fit("run", *RECIPE, "--ckpt_path=last", config="text_rag.yaml")
    assert refused(cings, "run/export") == refused(cings, model)


def test_what_has_no_dial_cannot_be_set(cings, trained):
    for share, cause in ((0.1, "has no refusals.json"), (5, "such as 0.05")):
        options = ("--model", trained, "--out=new", "--false_refusals", share)
        assert cause in cings("export", *options, refused=True).err


shifts = st.lists(st.integers(-20, 20).map(float), min_size=1, max_size=50).map(sorted)


@given(shifts, shifts, st.floats(0, 0.999))
def test_the_shift_is_the_most_that_the_share_allows(answerable, unanswerable, share):
    shift = RefusalDial(share, 0, answerable, unanswerable, []).shift
    next_one = min(one for one in answerable if one > shift)
    allowed = share * len(answerable) + 1e-5
    assert sum(one < shift for one in answerable) <= allowed
    assert sum(one <= next_one for one in answerable) > allowed - 1e-4
    assert not [one for one in unanswerable if shift <= one < next_one]
