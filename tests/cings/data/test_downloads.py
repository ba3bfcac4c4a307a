"""Data that a config or a benchmark names arrives on first use. Every host is on loopback."""

import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants
from transformers import AutoModelForCausalLM

from benchmark_files import AMBIGDOCS, save_all
from cings import CingsError
from cings.data import folder as data_folder
from cings.data.benchmarks import TEXT_BENCHMARKS
from cings.runtime import downloads
from cings.runtime.downloads import Remote, download
from file_server import FileServer, tar_of
from files import CONFIGS, read_json
from vlm_benchmark_files import save_official

CONTENT = bytes(range(256)) * 40
TARGET, SCRATCH = Path("data/set/file.bin"), Path("data/.downloads")
LLAVA = "/hub/datasets/liuhaotian/{}/resolve/main/{}"


@pytest.fixture
def server(monkeypatch):
    with FileServer() as server:
        monkeypatch.setattr(downloads, "_BLOCK_BYTES", 1000)
        for host in ("KILT", "COCO", "GITHUB"):
            monkeypatch.setattr(data_folder, host, f"{server.url}/{host.lower()}")
        hub = f"{server.url}/hub"
        monkeypatch.setattr(constants, "ENDPOINT", hub)
        template = hub + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("datasets.config.HF_ENDPOINT", hub)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path("hub_cache").resolve()))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        server.files["/file"] = CONTENT
        yield server


def fetch(server, path="/file", **options):
    return download({TARGET: Remote(server.url + path, **options)}, SCRATCH)


def test_a_broken_download_leaves_no_file_and_goes_on_where_it_stopped(server):
    server.allowance = 4500
    assert "The next try goes on" in fetch(server)[TARGET]
    assert not TARGET.parent.exists()
    server.sent, server.allowance = 0, 10**6
    assert fetch(server) == {}
    assert TARGET.read_bytes() == CONTENT
    assert server.sent == len(CONTENT) - 4000
    assert not list(SCRATCH.glob("*.part"))


def test_a_connection_that_keeps_breaking_is_opened_again(server):
    server.allowance = server.refill = 2500
    assert fetch(server) == {}
    assert TARGET.read_bytes() == CONTENT


def test_halves_of_two_versions_are_not_joined(server):
    server.allowance = 4500
    fetch(server)
    server.files["/file"], server.allowance = CONTENT[::-1], 10**6
    fetch(server)
    assert TARGET.read_bytes() == CONTENT[::-1]
    assert not list(SCRATCH.glob("*.part"))


def test_a_full_disk_is_refused_before_any_byte_is_fetched(server, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=len(CONTENT) - 1))
    with pytest.raises(CingsError, match="Make room"):
        fetch(server)
    assert server.sent == 0


def test_one_missing_file_does_not_stop_the_others(server):
    wanted = {Path("absent"): Remote(f"{server.url}/absent"), TARGET: Remote(f"{server.url}/file")}
    failures = download(wanted, SCRATCH)
    assert list(failures) == [Path("absent")] and "404" in failures[Path("absent")]
    assert TARGET.read_bytes() == CONTENT


def test_the_token_goes_to_the_hub_alone(server, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "secret")
    with FileServer() as storage:
        storage.files["/blob"] = CONTENT
        server.files["/hub/datasets/a/b/resolve/main/c"] = f"{storage.url}/blob"
        download({Path("c"): Remote.on_hub("a/b", "c")}, SCRATCH)
    fetch(server)
    assert Path("c").read_bytes() == CONTENT
    assert {(path[:5], token) for _, path, token in server.requests + storage.requests} == {
        ("/hub/", "Bearer secret"),
        ("/blob", None),
        ("/file", None),
    }


@pytest.mark.parametrize("fault", ["escapes", "cut"])
def test_a_bad_archive_leaves_nothing(server, fault):
    Path("member").write_bytes(os.urandom(5000))
    packed = tar_of({"../../escaped" if fault == "escapes" else "a": "member"})
    server.files["/archive/a"] = packed if fault == "escapes" else packed[:3000]
    assert fetch(server, "/archive/a", unpacked=".", resumes=False)
    assert not [path for path in Path("data").rglob("*") if path.suffix != ".lock"][1:]


@pytest.fixture
def llava(server, stage_one):
    """The hosts of both stages' data."""
    rows = stage_one.data.read_bytes()
    images = Path(shutil.make_archive("all", "zip", stage_one.data.parent / "images")).read_bytes()
    server.files |= {
        LLAVA.format("LLaVA-CC3M-Pretrain-595K", "chat.json"): rows,
        LLAVA.format("LLaVA-CC3M-Pretrain-595K", "images.zip"): images,
        LLAVA.format("LLaVA-Instruct-150K", "llava_instruct_150k.json"): rows,
        "/coco/zips/train2017.zip": images,
    }
    return server


def fit(cings, config, *options, **how):
    brief = ("--trainer.max_steps", 1, "--trainer.accelerator", "cpu")
    return cings("fit", "--config", CONFIGS / f"{config}.yaml", *brief, *options, **how)


def test_both_stages_fetch_their_data_once(cings, stage_one, llava):
    models = ("--model.pretrained", cings.model, "--model.vision_tower", stage_one.tower)
    printed = fit(cings, "vlm_pretrain", *models).err
    assert printed.index("The downloads need") < printed.index("100%") < printed.index("rows kept")
    fit(cings, "vlm_finetune")
    assert read_json("runs/vlm_finetune/export/cings.json")["training"]["rows"] == 5
    assert llava.sent == sum(len(one) for path, one in llava.files.items() if path != "/file")


def test_nothing_is_fetched_when_it_is_turned_off_or_not_for_these_rows(cings, stage_two, llava):
    model = ("--model.pretrained", stage_two.model)
    error = fit(cings, "vlm_finetune", *model, "--data.download", "false", refused=True).err
    assert error.count("--data.download false forbids") == 2 and "`cings download`" in error
    error = fit(cings, "vlm_finetune", *model, "--data.path", stage_two.data, refused=True).err
    assert "Set --data.images" in error
    assert "There is no runs/vlm_pretrain/export" in fit(cings, "vlm_finetune", refused=True).err
    cings.fit("run", "--data.path", "owner/rows", "--data.download", "false", refused=True)
    assert llava.requests == []


def test_one_command_fetches_models_and_data_for_an_offline_node(
    cings, stage_one, llava, monkeypatch
):
    sharded = Path(shutil.copytree(cings.model, "sharded", ignore=lambda *_: ["model.safetensors"]))
    AutoModelForCausalLM.from_pretrained(cings.model).save_pretrained(
        sharded, max_shard_size="50KB"
    )
    for name, folder in {"backbone": sharded, "tower": stage_one.tower}.items():
        for commit in ("main", 40 * "a"):
            place = f"/hub/owner/{name}/resolve/{commit}"
            llava.files |= {f"{place}/{one.name}": one.read_bytes() for one in folder.iterdir()}
    models = ("--model.pretrained", "owner/backbone", "--model.vision_tower", "hf-hub:owner/tower")
    cings("download", "--config", CONFIGS / "vlm_pretrain.yaml", *models)
    cings("download", "--config", CONFIGS / "vlm_finetune.yaml")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    llava.requests.clear()
    fit(cings, "vlm_pretrain", *models)
    fit(cings, "vlm_finetune")
    assert llava.requests == []


def test_the_suite_fetches_what_it_can_and_goes_on_without_the_rest(cings, server, span_reader):
    folder = save_all("data")
    wikipedia = folder / "kilt_knowledgesource.json"
    server.files["/kilt/kilt_knowledgesource.json"] = wikipedia.read_bytes()
    ambigdocs = "/hub/datasets/yoonsanglee/AmbigDocs/resolve/main/test.json"
    server.files[ambigdocs] = json.dumps([AMBIGDOCS]).encode()
    wikipedia.unlink()
    shutil.rmtree(folder / "AmbigDocs")
    (folder / "conflict_dev_filtered.json").rename("by_hand")
    reader = ("--scoring.reader", span_reader)
    outcome = cings.benchmarks("run", *reader, refused=True)
    assert outcome.err.index("Only a person can fetch") < outcome.err.index("The downloads need")
    assert set(outcome.json) == set(TEXT_BENCHMARKS) - {"nq_conflict"}
    assert "wzhouad" in Path("run/eval/left_out.txt").read_text()

    Path("by_hand").rename(folder / "conflict_dev_filtered.json")
    wikipedia.unlink()  # Its passages are in the cache by now.
    server.requests.clear()
    assert list(cings.benchmarks("run", *reader).json) == [*TEXT_BENCHMARKS, "average"]
    assert server.requests == [] and not Path("run/eval/left_out.txt").exists()


def test_capmas_comes_from_its_repository_and_the_hub(stage_two, server):
    save_official("official")
    own = Path("official/capmas")
    layout = {
        "CapMAS-main/data/data.jsonl": own / "data.jsonl",
        "CapMAS-main/x": own / "data.jsonl",
    }
    server.files["/github/adobe-research/CapMAS/archive/HEAD.tar.gz"] = tar_of(layout)
    images = "/hub/datasets/saehyungl/CapMAS/resolve/main/images_capmas.tar.gz"
    server.files[images] = tar_of({"images_capmas": own / "images"})
    found, wanted = (
        stage_two.benchmarks(f"from_{name}", "--data.benchmarks=capmas", f"--data.folder={name}")
        for name in ("data", "official")
    )
    assert found.json["capmas"]["rows"] == wanted.json["capmas"]["rows"] > 0
