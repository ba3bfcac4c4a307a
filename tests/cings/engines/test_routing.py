import pytest

import tiny
from cings import Answerer
from command_line import CommandLine
from files import FACTS, read_rows

LORA = ("--model.lora_rank", 4, "--model.learning_rate", 0.03)


@pytest.fixture(scope="module")
def adapters(base_model, facts, tmp_path_factory):
    root = tmp_path_factory.mktemp("adapters")
    for objective in ("cings", "standard"):
        options = ("--data.objective", objective, "--data.cache_dir", root / "cache", *LORA)
        CommandLine(base_model, facts).fit(root / objective, *options)
    return root / "cings/export", root / "standard/export"


def said(cings, root, model, *options, **how):
    cings.test(root, "--model.pretrained", model, *options, **how)
    return [row["prediction"] for row in read_rows(f"{root}/eval/facts/predictions.jsonl")]


@pytest.mark.parametrize(
    ("options", "how"),
    [
        ((), {}),
        (("--model.decoder", "adacad", "--model.packed", "false"), {}),
        (("--trainer.strategy", "fsdp", "--data.eval_batch_size", 4), {"devices": 2}),
    ],
    ids=["greedy", "adacad", "fsdp"],
)
def test_each_row_of_a_mixed_batch_gets_its_own_adapter(cings, adapters, options, how):
    decoder = options if not how else ()
    grounded, standard = (said(cings, f"run{n}", adapters[n], *decoder) for n in (0, 1))
    assert grounded[-1] != standard[-1] and grounded[:-1] != standard[:-1]
    second = ("--model.no_context_adapter", adapters[1])
    assert said(cings, "run", adapters[0], *second, *options, **how) == [
        *grounded[:-1],
        standard[-1],
    ]
    used = [row["decoding"]["adapter"] for row in read_rows("run/eval/facts/predictions.jsonl")]
    assert used == [*["context"] * 4, "no_context"]


def test_ask_routes_call_by_call(adapters):
    routed = Answerer(adapters[0], no_context_adapter=adapters[1])
    for row in (FACTS[4], FACTS[0], FACTS[4]):
        own = Answerer(adapters["context" not in row])
        question = (row["question"], row.get("context"))
        assert routed.ask(*question, max_new_tokens=8) == own.ask(*question, max_new_tokens=8)


def test_adapters_that_do_not_belong_together_are_refused(cings, adapters, tmp_path):
    def error(second, stage=cings.test):
        both = ("--model.pretrained", adapters[0], "--model.no_context_adapter", second)
        return stage("run", *both, refused=True).err

    assert "is a full model" in error(cings.model)
    assert "not for `fit`" in error(adapters[1], cings.fit)
    cings.fit("other", *LORA, "--model.pretrained", tiny.save_model(tmp_path / "base"))
    assert "one base model" in error("other/export")
    cings.fit("polite", *LORA, "--data.system", "Be kind.")
    assert "differ in their system" in error("polite/export")
