"""DataModules without a Trainer or a module, and the named ones against the general ones."""

import pytest
import torch
from lightning import Trainer

import tiny
from benchmark_files import kilt_rows, save_all
from cings import CingsError
from cings.layout.roles import Role
from datamodules import (
    BasedDataModule,
    KiltDataModule,
    LlavaInstructDataModule,
    LlavaPretrainDataModule,
    TextDataModule,
    VlmDataModule,
)
from files import FACTS, write_rows
from lightning_modules import TextModule

TOKENIZER = tiny.tokenizer("llama3")


def ready(data, stage, seed=2, **options):
    data.connect(TOKENIZER, seed, max_new_tokens=3, **options).setup(stage)
    return data


def micro_batches(data):
    return [batch for step in data.train_dataloader() for batch in step.micro_batches]


def prompts(data):
    batches = ready(data, "test").test_dataloader()
    return [(one.dataset, TOKENIZER.decode(p.tokens.ids)) for one in batches for p in one.prompts]


def test_a_tokenizer_and_a_seed_are_all_that_it_needs(facts):
    def targets(seed):
        data = ready(TextDataModule(facts, global_batch_size=1), "fit", seed)
        return [TOKENIZER.decode(batch.targets).strip() for batch in micro_batches(data)]

    assert sorted(targets(1)) == sorted(f"{row['answers'][0]}<|eot_id|>" for row in FACTS)
    assert targets(1) == targets(1) != targets(2)


def test_each_iteration_is_another_epoch(facts):
    steps = ready(TextDataModule(facts, global_batch_size=1), "fit").train_dataloader()
    first, second = ([step.names for step in steps] for _ in range(2))
    assert first != second and sorted(first) == sorted(second)


def test_without_a_tokenizer_it_says_what_to_do(facts):
    with pytest.raises(CingsError, match=r"connect\(tokenizer, seed\)"):
        TextDataModule(facts).setup("fit")


def test_retrieved_context_is_for_evaluation_and_training_keeps_the_rows_own():
    rows = [row | {"ctxs": [{"text": "Retrieved."}]} for row in FACTS[:4]]
    data = TextDataModule(write_rows("rows.jsonl", rows), context="retrieved", validation_size=1)
    trained = "".join(TOKENIZER.decode(one.input_ids) for one in micro_batches(ready(data, "fit")))
    assert "Zed was built" in trained and "Retrieved" not in trained
    validated = [prompt for batch in data.val_dataloader() for prompt in batch.prompts]
    assert validated and all("Retrieved" in TOKENIZER.decode(one.tokens.ids) for one in validated)
    assert all("Retrieved" in text for _, text in prompts(data))


@pytest.mark.parametrize(
    ("named", "options", "general"),
    [
        (KiltDataModule, {}, {"benchmarks": "nq,triviaqa,zsre,trex,hotpotqa"}),
        (KiltDataModule, {"tasks": "nq", "gold": "all"}, {"benchmarks": "nq", "kilt_gold": "all"}),
        (BasedDataModule, {}, {"benchmarks": "drop,squad,swde,fda"}),
        (
            BasedDataModule,
            {"tasks": ["fda"], "context": "none"},
            {"benchmarks": "fda", "context": "none"},
        ),
    ],
)
def test_a_named_benchmark_asks_what_the_general_class_asks(named, options, general):
    save_all("data")
    assert prompts(named(**options)) == prompts(TextDataModule(**general)) != []


def test_one_of_kilts_tasks_trains_on_its_training_split(base_model):
    save_all("data")
    write_rows("data/nq-train-kilt.jsonl", kilt_rows("nq")[:1])
    module, data = TextModule(base_model, max_new_tokens=1), KiltDataModule("nq")
    trainer = Trainer(accelerator="cpu", max_epochs=1, logger=False, enable_checkpointing=False)
    trainer.fit(module, data)
    assert module.record.training["rows"] == 1
    assert trainer.test(module, data)[0]["test/nq/rows"] == 2
    with pytest.raises(CingsError, match="only for testing"):
        ready(BasedDataModule(), "fit")


@pytest.mark.parametrize(
    ("named", "captions"), [(LlavaPretrainDataModule, True), (LlavaInstructDataModule, False)]
)
def test_llavas_sets_are_laid_out_as_their_configs_do(stage_one, named, captions):
    rows = {"path": stage_one.data, "images": stage_one.data.parent / "images"}
    found, wanted = (
        micro_batches(ready(data, "fit", image_tokens=4))
        for data in (named(**rows), VlmDataModule(**rows, captions=captions))
    )
    assert all((batch.roles == Role.IMAGE).any() for batch in found)
    for one, other in zip(found, wanted, strict=True):
        assert torch.equal(one.input_ids, other.input_ids) and torch.equal(one.roles, other.roles)


def test_the_command_line_takes_a_named_class_with_its_own_options(cings):
    save_all("data")
    named = ("--data_class", "datamodules.BasedDataModule", "--data.tasks", "[fda, swde]")
    model = ("--model.pretrained", cings.model, "--model.max_new_tokens", 1)
    scores = cings("test", *named, *model).json
    assert list(scores) == ["fda", "swde", "average"]
    assert "--data.top_k" in cings("test", *named, *model, "--data.top_k", 1, refused=True).err
