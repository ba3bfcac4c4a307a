"""What each release computed and stored, today's code computes and opens."""

import shutil
import tarfile
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file
from stored_runs import (
    JUDGED,
    RELEASES,
    RETRIEVE,
    SEARCH,
    TRAININGS,
    archive_of,
    ask,
    audit,
    fit,
    kilt,
)

from cings.data.prediction_files import read_predictions
from cings.evaluation.general import GeneralResult
from command_line import curves, weights
from files import CONFIGS, read_json, read_rows

later_releases = pytest.mark.parametrize("printed", RELEASES[1:], indirect=True)


@pytest.fixture(autouse=True, params=RELEASES)
def printed(request, in_scratch_folder, monkeypatch):
    with tarfile.open(archive_of(request.param)) as archive:
        archive.extractall(filter="data")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path("hub").resolve()))
    return read_json("printed.json")


def values(stored):
    """By size, since a later export has other names for a tower's weights."""
    return torch.cat([weight.ravel() for weight in stored.values()]).sort().values


@pytest.mark.parametrize("name", TRAININGS)
def test_a_seeded_run_has_the_released_losses(cings, printed, name):
    cings(*fit(CONFIGS, name, "run"), "--trainer.enable_checkpointing=false")
    for key, wanted in printed[name].items():
        assert curves("run")[f"train/{key}"] == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize("name", TRAININGS)
def test_a_released_checkpoint_continues_to_the_released_export(cings, name):
    cings(*fit(CONFIGS, name, "run"), "--ckpt_path", f"{name}.ckpt")
    (export,) = Path(f"hub/models--stored--{name}").glob("snapshots/*/*.safetensors")
    torch.testing.assert_close(values(weights("run")), values(load_file(export)), rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", TRAININGS)
def test_a_released_export_gives_the_released_answers(cings, name):
    (stored,) = Path(name).glob("eval/*/predictions.jsonl")
    scores = cings(*ask(CONFIGS, name, "run"), "--scoring.rule=squad").json
    assert read_rows("run" / stored.relative_to(name)) == read_rows(stored)
    assert scores.items() <= read_json(f"{name}/metrics.json").items()
    assert "rows are already answered" in cings(*ask(CONFIGS, name, name)).err


def test_unfinished_answers_are_continued_and_compared(cings):
    continued = cings(
        *ask(CONFIGS, "full", "half", "--data.eval_batch_size=2"), "--scoring.rule=squad"
    )
    assert "2 rows are already answered" in continued.err
    assert continued.json["facts"] == read_json("full/metrics.json")["facts"]
    assert "facts, 5 rows" in cings("compare", "full", "lora").out


def test_an_index_gives_the_released_ranking(cings):
    cings(*RETRIEVE.split(), "--out", "again.jsonl")
    for found, wanted in zip(*map(read_rows, ("again.jsonl", "retrieved.jsonl")), strict=True):
        for hit in wanted["ctxs"]:
            hit["score"] = pytest.approx(hit["score"], rel=1e-4)
        assert found == wanted


def test_a_general_score_is_kept():
    path = Path("full/general/zed.json")
    result = GeneralResult(path, read_json(path)["settings"])
    assert result.saved() == read_json("full/metrics.json")["general/zed"]


def test_the_caches_spare_the_work_that_filled_them(cings, printed):
    features = sorted(Path("features").rglob("*.safetensors"))
    cings(*fit(CONFIGS, "stage_one", "run"), "--model.feature_cache", "features")
    assert len(features) == 3 and sorted(Path("features").rglob("*.safetensors")) == features
    assert cings(*kilt(CONFIGS)).json == printed["kilt"]
    usage = cings(*JUDGED.split(), "--judge.dry_run", "true").json["judge"]
    assert (usage["calls_needed"], usage["cached_replies"]) == (0, 2)


@later_releases
def test_a_released_audit_stands_and_its_recipe_keeps_its_layout(cings):
    stored = read_json("audited/metrics.json")
    assert cings(*audit(CONFIGS, "again")).json == stored
    continued = cings(*audit(CONFIGS, "audited"))
    assert continued.err.count("rows are already answered") == len(stored)
    assert "facts-missing" in cings("compare", "audited", "again").out


@later_releases
def test_a_released_bm25_index_gives_the_released_ranking(cings):
    cings(*SEARCH.split(), "--out", "again.jsonl")
    released = read_rows("searched.jsonl")  # which was filled up with passages that do not match
    matching = [row | {"ctxs": [one for one in row["ctxs"] if one["score"]]} for row in released]
    assert read_rows("again.jsonl") == matching


@later_releases
def test_the_checkers_released_verdicts_are_read(cings, printed):
    path = "checked/eval/faithfulness/predictions.jsonl"
    stored, rows = read_rows(path), read_predictions(Path(path), False, {}, "utf-8")
    assert [row.support.support for row in rows] == [row["support"] for row in stored]
    assert any(row.support.spans for row in rows) and "spans" not in stored[0]
    assert all(bool(row.support.spans) != row.support.supported for row in rows)
    shutil.copytree("checked", "again")
    rate = printed["checked"]["unsupported_rate"]
    assert f"{rate:.1f}" in cings("compare", "checked", "again").out
