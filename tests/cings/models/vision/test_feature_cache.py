import shutil
from pathlib import Path

import pytest

import tiny
import tiny_vision
from cings.models.vision.tower import VisionTower
from command_line import assert_same_run, curves

CACHE = ("--model.feature_cache", "features")


def cached_files():
    return sorted(Path("features").glob("*/*/*.safetensors"))


@pytest.fixture
def encoded(monkeypatch):
    """The pixels of the images that go through the tower."""
    seen, encode = [], VisionTower.encode

    def counted(self, pixels):
        seen.extend(one.numpy().tobytes() for one in pixels)
        return encode(self, pixels)

    monkeypatch.setattr(VisionTower, "encode", counted)
    return seen


@pytest.mark.parametrize("precision", ["32", "bf16-mixed"])
def test_each_image_is_encoded_once_and_the_run_is_the_same(stage_two, encoded, precision):
    common = ("--trainer.max_epochs", 2, "--trainer.precision", precision)
    stage_two.fit("cold", *common, *CACHE)
    stage_two.fit("warm", *common, *CACHE)
    assert len(encoded) == len(set(encoded)) == 3
    stage_two.fit("plain", *common)
    assert_same_run("cold", "plain")
    assert curves("warm")["train/loss"] == curves("cold")["train/loss"]


def test_other_backbones_and_the_next_stage_share_it(stage_one, encoded):
    stage_one.pretrain("first", *CACHE)
    stage_one.pretrain("qwen", *CACHE, "--model.pretrained", tiny.save_model(Path("q"), "qwen"))
    stage_one.fit("second", *CACHE, "--model.pretrained", "qwen/export")
    assert len(encoded) == 3


@pytest.mark.parametrize(
    "change",
    [
        ("--model.image_fit", "pad"),
        ("--model.image_size", 42),
        ("--model.vision_weights", "random"),
        ("--trainer.precision", "bf16-mixed"),
        ("--data.images", "edited"),
    ],
    ids=str,
)
def test_no_change_is_served_stale_features(stage_one, change):
    tower = tiny_vision.save_tower("tower", "dinov2")
    shutil.copytree(stage_one.data.parent / "images", "edited")
    tiny_vision.image("blue").save("edited/red.png")
    stage_one.pretrain("before", *CACHE, "--model.vision_tower", tower)
    stage_one.pretrain("cached", *CACHE, "--model.vision_tower", tower, *change)
    stage_one.pretrain("plain", "--model.vision_tower", tower, *change)
    assert_same_run("cached", "plain")
    assert curves("cached")["train/loss"] != curves("before")["train/loss"]


def test_what_a_kill_or_a_crash_leaves_behind_is_made_good(stage_two, encoded):
    stage_two.fit("whole", *CACHE)
    unfinished, damaged, _ = cached_files()
    unfinished.rename(unfinished.with_name(f".{unfinished.name}.1.draft"))
    damaged.write_bytes(damaged.read_bytes()[:-9])
    encoded.clear()
    stage_two.fit("again", *CACHE)
    assert len(encoded) == 2
    assert_same_run("again", "whole")


def test_the_size_is_stated_first_and_a_disk_too_small_is_refused(stage_one, monkeypatch, encoded):
    tower = tiny_vision.save_tower("tower", "dinov2")
    large = (*CACHE, "--model.vision_tower", tower, "--model.image_size", 448)
    roomy = tiny.save_model(Path("roomy"), max_position_embeddings=2048)
    large += ("--model.pretrained", roomy)
    usage = shutil.disk_usage(".")
    with monkeypatch.context() as full:
        full.setattr(shutil, "disk_usage", lambda _: usage._replace(free=200_000))
        assert "has 0.2 MB free" in stage_one.pretrain("run", *large, refused=True).err
    assert not encoded
    assert "features of 3 images take 0.3 MB" in stage_one.pretrain("run", *large).err
    assert sum(path.stat().st_size for path in cached_files()) == pytest.approx(3e5, rel=0.05)
