"""The modules under Lightning's own Trainer, with none of our command line."""

import re
from itertools import permutations
from pathlib import Path

import lightning
import pytest
import torch
import yaml
from lightning.pytorch.callbacks import GradientAccumulationScheduler, ModelCheckpoint
from lightning.pytorch.strategies import DDPStrategy, DeepSpeedStrategy
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from callbacks import default_callbacks
from cings import Answerer, CingsError
from command_line import assert_identical_weights, curves, events
from datamodules import PreferenceDataModule, TextDataModule, VlmDataModule
from files import FACTS, REPOSITORY, read_json, write_rows
from lightning_modules import FsdpStrategy, PreferenceModule, TextModule, Trainer, VlmModule
from lightning_modules.trainer import refuse_unsupported
from processes import Job

BRIEF = {"learning_rate": 1e-3, "max_new_tokens": 3}


def plain(**options):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return lightning.Trainer(**quiet | {"accelerator": "cpu", "max_epochs": 1} | options)


def fit(module, data, **options):
    lightning.seed_everything(2)
    trainer = plain(**options)
    trainer.fit(module, data)
    return trainer


@pytest.fixture
def data(facts):
    return TextDataModule(facts, global_batch_size=2)


def assert_same_weights(module, reference):
    torch.testing.assert_close(
        module.trained_weights(), reference.trained_weights(), rtol=0, atol=0
    )


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_the_stages_work_in_any_order(base_model, data, lora_rank):
    def run(stages):
        module, trainer, found = TextModule(base_model, lora_rank=lora_rank, **BRIEF), plain(), {}
        for stage in stages:
            lightning.seed_everything(2)
            found[stage, "fit" in found] = found[stage] = getattr(trainer, stage)(module, data)
        return module, {key: value for key, value in found.items() if isinstance(key, tuple)}

    others = ("validate", "test", "predict")
    reference, wanted = run((*others, "fit", *others))
    assert wanted["validate", True][0]["val/loss"] < wanted["validate", False][0]["val/loss"]
    assert all(
        ("lora" in name) == bool(lora_rank)
        for name in reference.trained_weights()
        if "proj" in name
    )
    for stages in list(permutations(("fit", *others)))[::5]:
        module, found = run(stages)
        assert_same_weights(module, reference)
        assert found.items() <= wanted.items()


def test_a_plain_trainer_trains_and_scores_as_the_command_line_does(cings, trained, data):
    cings.fit("wanted", "--model.lora_rank", 2, "--model.lora_dropout", 0.5)
    module = TextModule(cings.model, lora_rank=2, lora_dropout=0.5, **BRIEF)
    plain().validate(module, data)
    fit(module, data)
    module.export("found/export")
    assert_identical_weights("found", "wanted")

    printed = cings.test("run", "--model.pretrained", trained).json["facts"]
    (scores,) = plain().test(module := TextModule(trained, max_new_tokens=24), data)
    assert printed.pop("rule") == "strict"
    assert scores == pytest.approx({f"test/facts/{key}": one for key, one in printed.items()})
    assert scores["test/facts/accuracy"] == 100
    answers = [row.prediction for row in module.results["facts"].predictions]
    assert answers == [row["answers"][0] for row in FACTS]


def test_a_vlm_is_tested_between_two_trainings(stage_two):
    data = VlmDataModule(stage_two.data, images=stage_two.data.parent / "images")
    module, losses = VlmModule(stage_two.model, **BRIEF), []
    for _ in range(2):
        fit(module, data)
        losses.append(plain().validate(module, data)[0]["val/loss"])
        assert plain().test(module, data)[0]["test/chats/rows"] == 5
    assert losses[1] < losses[0]


def test_trained_weights_and_their_layout_outlive_a_change_of_precision(base_model, facts, data):
    module = TextModule(base_model, lora_rank=2, **BRIEF)
    fit(module, TextDataModule(facts, context_marker="Source:"))
    learnt = {name: weight.clone() for name, weight in module.trained_weights().items()}
    plain(precision="bf16-mixed").test(module, data)
    assert torch.bfloat16 in {weight.dtype for weight in module.parameters()}
    torch.testing.assert_close(module.trained_weights(), learnt, rtol=0, atol=0)
    assert data.input_spec.layout.context_marker == "Source:"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"accumulate_grad_batches": 2}, "global_batch_size"),
        ({"callbacks": [GradientAccumulationScheduler({1: 2})]}, "global_batch_size"),
        ({"precision": "bf16-true"}, "not bf16-true"),
        ({"precision": "64-true"}, "not 64-true"),
    ],
)
def test_the_module_refuses_what_it_cannot_honour(base_model, options, message):
    with pytest.raises(CingsError, match=message):
        plain(**options).fit(TextModule(base_model), TextDataModule("never_read.jsonl"))


def test_our_trainer_refuses_ranks_that_cannot_return_the_model():
    with pytest.raises(CingsError, match="spawned or forked"):
        Trainer(accelerator="cpu", devices=2, strategy="ddp_spawn")


def test_deepspeed_does_not_pass_for_ddp(monkeypatch):
    trainer = plain()
    # Its constructor needs DeepSpeed installed.
    strategy = DeepSpeedStrategy.__new__(DeepSpeedStrategy)
    DDPStrategy.__init__(strategy, precision_plugin=trainer.precision_plugin)
    monkeypatch.setattr(lightning.Trainer, "strategy", strategy)
    with pytest.raises(CingsError, match="shard with"):
        refuse_unsupported(trainer)


def test_a_bare_dataloader_is_refused(base_model, data):
    data.connect(base_model).setup("fit")
    with pytest.raises(CingsError, match="as datamodule"):
        plain().fit(TextModule(base_model), data.train_dataloader())


@pytest.mark.parametrize("kind", ["text", "lora", "dpo", "stage_one"])
@pytest.mark.parametrize("form", ["file", "folder"])
def test_one_line_restores_a_module(stage_one, facts, kind, form):
    module_class, options, data = TextModule, {}, TextDataModule(facts, system="Be brief.")
    if kind == "lora":
        options = {"lora_rank": 2}
    elif kind == "dpo":
        pairs = write_rows("pairs.jsonl", [row | {"rejected": "Zed"} for row in FACTS])
        module_class, options, data = PreferenceModule, {"beta": 0.5}, PreferenceDataModule(pairs)
    elif kind == "stage_one":
        options = {"vision_tower": str(stage_one.tower), "freeze_language_model": True}
        images = stage_one.data.parent / "images"
        module_class, data = VlmModule, VlmDataModule(stage_one.data, images=images, captions=True)
    module = module_class(stage_one.model, **options, **BRIEF)
    callbacks = [ModelCheckpoint("run/checkpoints", "last")]
    if form == "folder":
        callbacks = default_callbacks("run", progress_bar=False)
    fit(module, data, callbacks=callbacks, enable_checkpointing=True)

    path = "run/checkpoints/last.ckpt"
    restored = module_class.load_from_checkpoint(path)
    assert Path(path).is_dir() == (form == "folder")
    assert_same_weights(restored, module)
    assert (restored.loss, restored.max_new_tokens) == (module.loss, 3)
    assert restored.input_spec.layout == module.input_spec.layout
    wanted = plain().validate(module, data)
    assert plain().validate(restored, data) == wanted
    fresh = module_class(stage_one.model, **options, **BRIEF)
    assert plain().validate(fresh, data, ckpt_path=path) == wanted


def test_lightnings_own_checkpoint_is_continued_and_exported(cings, data):
    fit(unbroken := TextModule(cings.model, **BRIEF), data, max_epochs=2)
    fit(TextModule(cings.model, **BRIEF), data).save_checkpoint("half.ckpt")
    trainer, module = plain(max_epochs=2), TextModule(cings.model, **BRIEF)
    trainer.fit(module, data, ckpt_path="half.ckpt")
    assert_same_weights(module, unbroken)
    trainer.save_checkpoint("whole.ckpt")
    cings("export", "--model", "whole.ckpt", "--out", "found/export")
    unbroken.export("wanted/export")
    assert_identical_weights("found", "wanted")
    with pytest.raises(CingsError, match=r"learning_rate 0\.001, not 2e-05"):
        plain(max_epochs=2).fit(TextModule(cings.model), data, ckpt_path="half.ckpt")


def test_a_checkpoint_names_no_code_and_brings_its_layout(base_model, facts, data):
    trainer = fit(TextModule(base_model, **BRIEF), TextDataModule(facts, system="Be brief."))
    trainer.save_checkpoint("last.ckpt")
    state = torch.load("last.ckpt", weights_only=True)
    Path("mine.py").write_text("open('ran', 'w')")
    state["hyper_parameters"] |= {"decoder": "mine.py:Mine", "trust_remote_code": True}
    torch.save(state, "last.ckpt")
    assert not TextModule.load_from_checkpoint("last.ckpt").source.trust_remote_code
    assert not Path("ran").exists()
    plain().test(TextModule(base_model, **BRIEF), data, ckpt_path="last.ckpt")
    assert data.input_spec.layout.system == "Be brief."


def test_an_interrupted_training_is_exported_and_replaces_only_an_export(base_model, data):
    class Interrupt(lightning.Callback):
        def on_train_batch_start(self, trainer, *_):
            if trainer.global_step == 2:
                raise RuntimeError

    module = TextModule(base_model, **BRIEF)
    with pytest.raises(RuntimeError):
        fit(module, data, callbacks=[Interrupt()])
    plain().test(module, data)
    for _ in range(2):
        module.export("export")
    assert read_json("export/cings.json")["training"]["steps"] == 2
    notes = write_rows("mine/notes.jsonl", FACTS)
    with pytest.raises(CingsError, match="is not an export"):
        module.export("mine")
    assert notes.exists()


def test_the_default_callbacks_protect_an_earlier_run(base_model, data):
    def train(**options):
        module, callbacks = TextModule(base_model, **BRIEF), default_callbacks("run", **options)
        Trainer(accelerator="cpu", max_epochs=1, callbacks=callbacks).fit(module, data)

    train()
    with pytest.raises(CingsError, match="already holds a run"):
        train()
    train(overwrite=True)
    assert Answerer("run/export").ask("Who?", max_new_tokens=1) is not None


def test_tensorboard_has_the_trainings_options_beside_the_test_scores(cings):
    cings.fit("run", "--model.lora_rank", 2)
    printed = cings.test("run", "--model.pretrained", "run/export").json["facts"]
    assert curves("run")["test/facts/f1"] == pytest.approx([printed["f1"]])
    (content,) = events("run").PluginTagToContent("hparams").values()
    options = parse_session_start_info_plugin_data(content).hparams
    assert options["model.lora_rank"].number_value == 2
    assert options["data.objective"].string_value == "cings"
    assert yaml.safe_load(Path("run/tensorboard/hparams.yaml").read_text())["trainer.seed"] == 2


def test_a_test_in_another_folder_logs_how_its_model_was_trained(cings):
    cings.fit("run", "--model.loss=balanced", "--seed_everything=7", "--data.prompt=rag")
    cings.test("other", "--model.pretrained", "run/export")
    logged = yaml.safe_load(Path("other/tensorboard/hparams.yaml").read_text())
    assert (logged["training.loss"], logged["training.seed"]) == ("balanced", 7)
    assert logged["training.passages_in"] == "a RAG prompt in the user's turn"
    assert not {"model.loss", "trainer.seed", "data.objective"} & logged.keys()


def train_sharded(model, rows, *_):
    """A user's script, on each rank."""
    module, data = TextModule(model, **BRIEF), TextDataModule(rows, global_batch_size=2)
    trainer = plain(
        devices=2,
        strategy=FsdpStrategy(),
        callbacks=default_callbacks("run", checkpoints=None, progress_bar=False),
    )
    trainer.validate(module, data)
    lightning.seed_everything(2)
    trainer.fit(module, data)
    (scores,) = trainer.test(module, data)
    write_rows(f"scores{trainer.global_rank}.json", [scores])


def test_our_fsdp_serves_a_plain_trainer_through_several_stages(base_model, facts, data):
    code, _, error = Job([base_model, facts], devices=2, script=train_sharded).wait()
    assert code == 0, error
    fit(module := TextModule(base_model, **BRIEF), data)
    (wanted,) = plain().test(module, data)
    assert read_json("scores0.json") == read_json("scores1.json") == wanted
    exported = TextModule("run/export", **BRIEF)
    assert plain().validate(exported, data)[0] == pytest.approx(plain().validate(module, data)[0])


def test_the_examples_in_the_docs_run(base_model):
    page = (REPOSITORY / "docs/guides/python.md").read_text()
    write_rows("train.jsonl", FACTS)
    write_rows("test.jsonl", FACTS)
    code, variables = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {}
    exec(code.replace("HuggingFaceTB/SmolLM2-135M", str(base_model)), variables)
    assert variables["after"]["test/test/rows"] == 5
    assert variables["baseline"].scores["accuracy"] == 60
    for run in ("mine", "export", "first_passage"):
        assert read_json(f"runs/{run}/metrics.json")["test"]["rows"] == 5
