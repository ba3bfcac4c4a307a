import gc
import os
from dataclasses import replace
from importlib.util import find_spec

os.environ["HF_HUB_OFFLINE"] = "1"  # read when transformers is imported

import pytest
import torch
from transformers import AutoModelForQuestionAnswering

import tiny
import tiny_vision
from command_line import CommandLine, VlmCommandLine
from files import FACTS, write_rows
from judge_server import JudgeServer

if find_spec("hypothesis"):  # The GPU tests must run without this, `datasets` and open_clip.
    from hypothesis import settings

    seeded = {"derandomize": True, "deadline": None, "max_examples": 60, "database": None}
    settings.register_profile("seeded", **seeded)
    settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--rehearse", action="store_true", help="Run the GPU tests on the CPU.")


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no worker is left alone with them at the end."""
    items.sort(key=lambda item: item.path.name != "test_without_a_gpu.py")


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would spend half a second on the imported libraries.


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    if find_spec("datasets"):
        monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache/datasets")


@pytest.fixture
def device(request):
    """For the tests in gpu/."""
    if request.config.getoption("--rehearse"):
        return "cpu"
    return "cuda" if torch.cuda.is_available() else pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def base_model(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def facts(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("data") / "facts.jsonl", FACTS)


@pytest.fixture
def cings(base_model, facts):
    return CommandLine(base_model, facts)


@pytest.fixture(scope="session")
def trained(base_model, facts, tmp_path_factory):
    """The export of a model that knows FACTS by heart."""
    root = tmp_path_factory.mktemp("trained")
    CommandLine(base_model, facts).overfit(root, "--data.cache_dir", root / "cache")
    return root / "export"


@pytest.fixture(scope="session")
def span_reader(tmp_path_factory):
    return tiny.save_bert(tmp_path_factory.mktemp("reader"), AutoModelForQuestionAnswering)


@pytest.fixture(scope="session")
def tiny_checker(tmp_path_factory):
    return tiny.save_checker(tmp_path_factory.mktemp("checker"))


@pytest.fixture
def judge(monkeypatch):
    for variable in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(variable, raising=False)
    with JudgeServer() as server:
        yield server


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
