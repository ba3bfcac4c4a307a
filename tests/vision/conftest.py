from dataclasses import replace

import pytest

import tiny_vision
from command_line import VlmCommandLine


@pytest.fixture(scope="session")
def stage_one(base_model, tmp_path_factory):
    """The command line, before any VLM exists."""
    folder = tmp_path_factory.mktemp("vision")
    tower = tiny_vision.save_tower(folder / "tower", "open_clip")
    return VlmCommandLine(base_model, tiny_vision.save_chats(folder), tower)


@pytest.fixture(scope="session")
def stage_two(stage_one, tmp_path_factory):
    """The command line, with stage one's export as its model."""
    root = tmp_path_factory.mktemp("pretrained")
    stage_one.pretrain(root, "--data.cache_dir", root / "cache")
    return replace(stage_one, model=root / "export")


@pytest.fixture(scope="session")
def finished(stage_two, tmp_path_factory):
    """The command line, with a model that knows CHATS by heart."""
    root = tmp_path_factory.mktemp("finetuned")
    stage_two.overfit(root, "--data.cache_dir", root / "cache")
    return replace(stage_two, model=root / "export")
