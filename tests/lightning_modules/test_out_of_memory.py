"""Where memory runs out although the estimate had room, a run goes on and loses nothing."""

from functools import partial

import pytest
import torch

from cings.decoding.kv_cache import KvCache
from cings.models.language_model import LanguageModel
from command_line import assert_same_run
from files import read_rows

ONE_STEP_AN_EPOCH = ("--data.global_batch_size", 5, "--trainer.max_epochs", 3)


def run_out(*_):
    raise torch.OutOfMemoryError("CUDA out of memory.")


def limit(has_room, where="forward", patch=setattr):
    """Memory runs out in each pass for which `has_room(model, batch)` is false."""
    forward = LanguageModel.forward

    def limited(model, batch, *more):
        losses = forward(model, batch, *more)
        if not has_room(model, batch):
            # Going backward, it strikes once the head and the last block have their gradients.
            weight = model.blocks[0].mlp.up_proj.weight
            hook = weight.register_hook(lambda _: run_out(hook.remove()))
            if where == "forward":
                run_out(hook.remove())
        return losses

    patch(LanguageModel, "forward", limited)


def few_rows(model, batch):
    return len(batch.rows) <= 2


def one_row_on_the_second_rank(rank):
    limit(lambda model, batch: rank == 0 or len(batch.rows) == 1)


@pytest.mark.parametrize("where", ["forward", "backward"])
def test_training_goes_on_with_smaller_micro_batches(cings, monkeypatch, where):
    cings.fit("ample", *ONE_STEP_AN_EPOCH)
    limit(few_rows, where, monkeypatch.setattr)
    printed = cings.fit("run", *ONE_STEP_AN_EPOCH).err
    assert 1 <= printed.count("Memory ran out, so this goes on with micro-batches") <= 2
    assert_same_run("run", "ample")


def test_so_does_a_vlm(stage_two, monkeypatch):
    stage_two.fit("ample", *ONE_STEP_AN_EPOCH)
    limit(few_rows, "backward", monkeypatch.setattr)
    assert "Memory ran out" in stage_two.fit("run", *ONE_STEP_AN_EPOCH).err
    assert_same_run("run", "ample")


def test_one_rank_can_do_so_alone_unless_the_model_is_sharded(cings):
    cings.fit("ample", *ONE_STEP_AN_EPOCH)
    job = partial(cings.fit, devices=2, prepare=one_row_on_the_second_rank)
    assert "Memory ran out" in job("run", *ONE_STEP_AN_EPOCH).err
    assert_same_run("run", "ample")
    sharded = job("sharded", *ONE_STEP_AN_EPOCH, "--trainer.strategy=fsdp", refused=True).err
    assert "Out of memory" in sharded and "goes on" not in sharded


def test_activations_are_recomputed_as_a_last_resort_unless_that_was_ruled_out(cings, monkeypatch):
    cings.fit("ample", *ONE_STEP_AN_EPOCH)
    limit(lambda model, batch: model.recomputes, patch=monkeypatch.setattr)
    assert "recomputes its activations" in cings.fit("run", *ONE_STEP_AN_EPOCH).err
    assert_same_run("run", "ample")
    error = cings.fit("kept", "--model.activation_checkpointing=false", refused=True).err
    assert "Out of memory" in error


@pytest.mark.parametrize("decoder", ["greedy", "adacad"])
def test_answering_goes_on_with_fewer_rows(cings, trained, monkeypatch, decoder):
    model = ("--model.pretrained", trained, "--model.decoder", decoder)
    cings.test("ample", *model)
    advance, most = KvCache.advance, 2

    def limited(cache, *tokens):
        return run_out() if len(cache.rows) > most else advance(cache, *tokens)

    monkeypatch.setattr(KvCache, "advance", limited)
    assert "Memory ran out" in cings.test("run", *model).err
    found, wanted = (read_rows(f"{run}/eval/facts/predictions.jsonl") for run in ("run", "ample"))
    assert [row["prediction"] for row in found] == [row["prediction"] for row in wanted]
    most = 0
    assert "Out of memory" in cings.test("none", *model, refused=True).err
