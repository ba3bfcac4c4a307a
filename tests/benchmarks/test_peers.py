"""The speed benchmark's peers do the very work that cings does. Nothing here is about time."""

from pathlib import Path

import pytest
import transformers
from packaging.version import Version

from benchmarks.speed import answering_peers, training_peers
from benchmarks.speed.contest import agreement
from benchmarks.speed.record import read_job, read_timing
from files import CONFIGS, FACTS, write_rows
from tiny_vision import CHATS

needs_recent_transformers = pytest.mark.skipif(
    Version(transformers.__version__) < Version("5.23"), reason="the peers' options are newer"
)
STEADY = ("--model.schedule=constant", "--model.warmup_ratio=0", "--trainer.max_steps=2")


def recorder(kind):
    callback = f"--trainer.callbacks+=benchmarks.speed.recorders.{kind}"
    return callback, "--trainer.callbacks.folder=."


def assert_same_work(peer, **settings):
    ours, theirs = read_timing(Path("timing.json")), peer(read_job(Path("job.json")), **settings)
    assert theirs.tokens == ours.tokens
    are_losses = isinstance(ours.results[0], float)
    assert theirs.results == (pytest.approx(ours.results, rel=1e-4) if are_losses else ours.results)
    assert ours.operations > 0


@pytest.mark.parametrize("peer", [training_peers.trl, training_peers.trainer])
def test_trainers_have_our_losses(cings, peer):
    cings.fit("run", *STEADY, *recorder("Training"))
    assert_same_work(peer)
    assert_same_work(peer, rows_per_pass=1, gradient_checkpointing=True)


def test_trl_has_our_losses_without_padding(cings):
    cings.fit("run", *STEADY, *recorder("Training"))
    assert_same_work(training_peers.trl, padding_free=True)


def test_trl_has_our_losses_on_pairs(cings):
    pairs = write_rows("pairs.jsonl", [row | {"rejected": "Nobody did."} for row in FACTS[:4]])
    options = ("--data.path", pairs, "--trainer.gradient_clip_val=0", *recorder("Training"))
    cings.fit("run", *STEADY, *options, config="text_context_dpo.yaml")
    assert_same_work(training_peers.trl_dpo, precompute_ref_log_probs=True)


def test_trl_has_our_loss_with_lora(cings, trained):
    lora = ("--config", CONFIGS / "lora.yaml", "--model.learning_rate=0")
    cings.fit("run", "--model.pretrained", trained, *lora, *STEADY, *recorder("Training"))
    assert read_job(Path("job.json")).settings["lora"]["r"] > 0
    assert_same_work(training_peers.trl)


@pytest.mark.parametrize("frozen", [True, False])
def test_llava_has_our_losses(stage_one, frozen):
    stage_one.pretrain("one", "--model.projector=mlp")
    model = ("--model.pretrained=one/export", f"--model.freeze_language_model={frozen}")
    rows = ("--data.path", write_rows("rows.jsonl", CHATS[:4]))
    stage_one.fit("two", *model, *rows, *STEADY, *recorder("Training"))
    assert_same_work(training_peers.trainer)


@pytest.mark.parametrize(
    ("decoder", "peer", "settings"),
    [
        ("greedy", answering_peers.generate, {"rows_per_pass": 2}),
        ("greedy", answering_peers.generate, {"rows_per_pass": 1, "prompt_lookup_num_tokens": 4}),
        pytest.param(
            "greedy", answering_peers.continuous_batching, {}, marks=needs_recent_transformers
        ),
        ("adacad", answering_peers.adacad, {"use_cache": True}),
        ("adacad", answering_peers.adacad, {"use_cache": False}),
    ],
)
def test_peers_give_our_answers(cings, trained, decoder, peer, settings):
    model = ("--model.pretrained", trained, "--model.decoder", decoder)
    cings.test("run", *model, *recorder("Answering"), stage="predict")
    assert_same_work(peer, **settings)


def test_llava_gives_our_answers(finished):
    rows = ("--data.path", write_rows("rows.jsonl", CHATS[:3]))
    finished.test("run", *rows, *recorder("Answering"), stage="predict")
    assert_same_work(answering_peers.generate)


def test_the_towers_operations_are_counted(finished):
    counts = []
    for root in ("uncached", "cached"):
        rows = ("--data.path", write_rows("rows.jsonl", CHATS[:1]))
        cache = ["--model.feature_cache=features"] if root == "cached" else []
        finished.test(root, *rows, *cache, *recorder("Answering"), stage="predict")
        counts.append(read_timing(Path("timing.json")).operations)
    assert counts[0] > counts[1]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [([2.0, 1.0], [2.0, 1.1]), ([2.0], []), ([2.0], [float("nan")]), (["a", "b"], ["a", "c"])],
)
def test_other_results_stop_the_benchmark(ours, theirs):
    agreement(ours, ours, bf16=True)
    with pytest.raises(SystemExit, match="not do the same work"):
        agreement(ours, theirs, bf16=True)
