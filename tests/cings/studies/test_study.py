"""The shipped studies, some of them run in miniature, and how a study carries on."""

import gzip
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

import tiny
from benchmark_files import write_harness_task
from cings.runs.folder import RunFolder
from cings.studies.estimates import papers_table
from cings.studies.jobs import Job, JobGraph, in_waves
from cings.studies.study import STEPS, Study
from cings_cli.job import check_options
from faults import signal_at
from files import CONFIGS, REPOSITORY, read_json

STUDIES = CONFIGS / "studies"
NAMES = sorted({path.stem for path in STUDIES.glob("*.yaml")} - {"laptop", "gpus"})
WITH_EVERY_STEP = ("baselines", "vlm_captions", "attention", "general")
EXACT = {"trainer.accelerator": "cpu", "trainer.precision": 32}
TINY = EXACT | {"data.limit": 2, "model.max_new_tokens": 2}


def save(path, content):
    Path(path).write_text(yaml.safe_dump(content, sort_keys=False))
    return Path(path)


@pytest.fixture(scope="module")
def workplace(tmp_path_factory, stage_one):
    """One folder for all the studies, which share their runs, with an overlay for tiny models."""
    folder = tmp_path_factory.mktemp("studies")
    laptop = yaml.safe_load((STUDIES / "laptop.yaml").read_text())
    methods, retrieval = laptop["replace"]["method"], "data/laptop/retrieved.jsonl"
    encoder = f" --limit 2 --encoder {tiny.save_bert(folder / 'encoder')}"
    overlay = {
        "prepare": {retrieval: laptop["prepare"][retrieval] + encoder},
        "defaults": {
            **dict.fromkeys(("fit", "preference", "finetune", "test", "vlm_test"), TINY),
            "pretrain": TINY
            | {"model.vision_tower": str(stage_one.tower), "model.image_size": None},
            "probe": TINY | {"model.maps": 0},
            "general": {"tasks": "zed", "include_path": "tasks", "device": "cpu"},
        },
        "datasets": laptop["datasets"][:1],
        "replace": {
            "backbone": {"tiny": {"fit": {"model.pretrained": str(stage_one.model)}}},
            "method": {name: methods[name] for name in ("FactTune", "CInGS")},
        },
    }
    save(folder / "tiny.yaml", overlay)
    return folder


@pytest.mark.xdist_group("studies")
@pytest.mark.parametrize("name", WITH_EVERY_STEP)
def test_a_study_runs_under_the_laptop_overlay(cings, workplace, monkeypatch, name):
    monkeypatch.chdir(workplace)
    write_harness_task("zed")
    configs = (
        f"--config={path}"
        for path in (STUDIES / f"{name}.yaml", STUDIES / "laptop.yaml", "tiny.yaml")
    )
    cings("study", *configs, "--in_process", "--out", name)
    cells = read_json(f"{name}/report.json")["cells"]
    assert len(cells) > 1 and all(cell["figures"] and cell["seeds"] == 1 for cell in cells)
    assert len({tuple(cell["runs"]) for cell in cells}) == len(cells)
    page = Path(f"{name}/report.html").read_text()
    assert "data:image/png" in page and "The paper" in page


def laptop_jobs(name):
    return JobGraph(
        Study.read([STUDIES / f"{name}.yaml", STUDIES / "laptop.yaml"]), Path("root")
    ).jobs


def test_the_studies_that_are_run_here_have_every_kind_of_step():
    steps = {job.step for name in WITH_EVERY_STEP for job in laptop_jobs(name)}
    assert steps >= STEPS.keys() - {"second_fit"}


def test_every_option_in_the_shipped_studies_exists(cings):
    """One job of each kind stands for those that differ only in their options' values."""
    kinds = {}
    for job in (job for name in NAMES for job in laptop_jobs(name)):
        kinds[job.step, frozenset(one.partition("=")[0] for one in job.arguments)] = job
    for job in kinds.values():
        check_options(job)
    assert len(kinds) >= len(STEPS)


def test_runs_keep_the_names_that_they_had_while_configs_fixed_their_sizes():
    study = Study.read([STUDIES / "objectives.yaml", STUDIES / "gpus.yaml"])
    names = [job.folder.name for job in JobGraph(study, Path("root")).jobs if job.step == "fit"]
    assert names[::2] == ["fit-bec85a55fe", "fit-f529502eeb", "fit-9052e621b3"]


def test_the_studies_share_their_runs_at_full_size():
    def jobs(name):
        return JobGraph(
            Study.read([STUDIES / f"{name}.yaml", STUDIES / "gpus.yaml"]), Path("root")
        ).jobs

    assert [job.step for job in jobs("objectives")] == ["fit", "test"] * 6
    assert {job for job in jobs("vlm_hallucination") if job.step == "fit"} <= set(
        jobs("objectives")
    )
    assert sum(job.step == "fit" for job in jobs("routing")) == 2
    for name in ("baselines", "vlm_captions"):
        assert len(in_waves(jobs(name))) >= 3


@pytest.fixture
def small(cings):
    data = EXACT | {"data.path": str(cings.data), "model.max_new_tokens": 2}
    fit = {
        "model": {"pretrained": str(cings.model)},
        "data.global_batch_size": 2,
        "trainer.max_epochs": 1,
    }
    levels = {
        "standard": {"fit": {"data.objective": "standard"}},
        "<b>": {"test": {"data.system": "$HOME 'a'"}},
    }
    return {"title": "T", "steps": {"fit": data | fit, "test": data}, "grid": {"objective": levels}}


def test_printed_commands_do_the_work_and_finished_runs_are_skipped(cings, small):
    study = ("study", "--config", save("study.yaml", small | {"seeds": [1, 2]}))
    lines = cings(*study, "--dry-run").out.splitlines()
    assert [line.split()[1] for line in lines] == ["wave", *["fit"] * 4, "wave", *["test"] * 4]
    assert not Path("runs").exists()
    for line in lines[1:5] + lines[6:-1]:
        cings(*shlex.split(line)[1:])
    assert cings(*study, "--dry-run").out.splitlines() == ["# wave 1", lines[-1]]
    cings(*study, "--report_only")
    assert [cell["seeds"] for cell in read_json("runs/studies/study/report.json")["cells"]] == [
        2,
        1,
    ]
    Path("callbacks.py").write_text("raise ImportError")  # A user's own must not stand in for ours.
    assert "Job 1 of 1" in cings(*study).err  # in a process of its own
    assert [cell["seeds"] for cell in read_json("runs/studies/study/report.json")["cells"]] == [
        2,
        2,
    ]
    assert "<b>" not in Path("runs/studies/study/report.html").read_text()


def test_a_killed_study_continues_from_its_checkpoint(cings, small):
    small["steps"]["fit"] |= {"checkpoints.every_steps": 1}
    study = ("study", "--config", save("study.yaml", small), "--in_process")
    first = JobGraph(Study.read([Path("study.yaml")]), Path("runs/studies")).jobs[0]
    cings(*first.arguments, *signal_at("SIGKILL", 2), devices=1, refused=True)
    saved = first.folder / "checkpoints/step-1.ckpt"
    assert saved.exists() and not first.is_finished
    assert "holds no checkpoint yet" not in cings(*study).err.partition("Job 2 of 4")[0]
    assert first.is_finished


def test_a_study_starts_its_own_processes_in_a_slurm_allocation(cings, small, monkeypatch):
    study = ("study", "--config", save("study.yaml", small), "--in_process")
    for name, value in {
        "SLURM_NTASKS": "4",
        "SLURM_JOB_NAME": "study",
        "SLURM_PROCID": "1",
    }.items():
        monkeypatch.setenv(name, value)
    assert "without srun" in cings(*study, refused=True).err
    monkeypatch.setenv("SLURM_PROCID", "0")
    assert "Job 4 of 4" in cings(*study).err


def test_one_failure_spares_the_other_cells(cings, small):
    small["grid"]["objective"]["standard"]["fit"]["data.path"] = "absent.jsonl"
    assert (
        "2 of 4 jobs failed"
        in cings("study", "--config", save("study.yaml", small), "--in_process", refused=True).err
    )
    assert [cell["seeds"] for cell in read_json("runs/studies/study/report.json")["cells"]] == [
        0,
        1,
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gird": {}}, "study.yaml, gird: a study has only"),
        ({"grid": {"a": {"b": {"train": {}}}}}, "grid.a.b: there is no step 'train'"),
        ({"defaults": {"test": {"data.limt": 1}}}, "Nothing has run"),
        ({"defaults": {"fit": {"config": "absent.yaml"}}}, "there is no config absent.yaml"),
        (
            {"steps": {"fit": None, "test": {}}, "grid": {"a": {"b": {}}}},
            "`test` step has no model",
        ),
        ({"defaults": {"test": {"model.pretrained": "x"}}}, "takes the model of the step before"),
        ({"grid": {"a": {"b": {"general": {"limt": 3}}}}}, "Nothing has run"),
        ({"measures": [{"a": "f1"}]}, "expected str, found dict"),
        ({"seeds": 3}, "expected list, found int"),
        ({"seeds": list(range(6000))}, "the limit is 10,000"),
        ({"plot": {"x": "size"}}, "must be one of the axes"),
        ({"differences": {"objective": "CInGS"}}, "which the grid lacks"),
        ({"paper": {"rows": [[1]]}}, "`paper` needs"),
    ],
)
def test_a_wrong_study_is_refused_before_any_run(cings, small, change, message):
    assert (
        message in cings("study", "--config", save("study.yaml", small | change), refused=True).err
    )
    assert not Path("runs").exists()


def resolved_model(job):
    configs = (
        yaml.safe_load(Path(one[9:]).read_text())
        for one in job.arguments
        if one.startswith("--config=")
    )
    *_, last = filter(None, (config.get("model", {}).get("pretrained") for config in configs))
    return job.option("model.pretrained") or last


@pytest.mark.parametrize("name", NAMES)
def test_each_study_is_documented_and_trains_the_small_model_on_a_laptop(name):
    models = {resolved_model(job) for job in laptop_jobs(name) if job.step == "fit"}
    assert models == {"HuggingFaceTB/SmolLM2-135M"}
    study = Study.read([STUDIES / f"{name}.yaml"])
    assert papers_table(study) or study.paper["note"]
    assert f"`{name}`" in (REPOSITORY / "docs/guides/reproducing.md").read_text()


def test_a_level_wins_by_its_config_too_and_new_weights_make_a_new_run(small):
    small["steps"]["fit"]["model"]["pretrained"] = str(tiny.save_model(Path("own")))
    small["grid"] = {"backbone": {"own": {}, "Qwen": {"fit": {"config": "models/qwen2_5_7b.yaml"}}}}

    def fits():
        return JobGraph(Study.read([save("study.yaml", small)]), Path("root")).jobs[::2]

    before = fits()
    assert list(map(resolved_model, before)) == ["own", "Qwen/Qwen2.5-7B"]
    tiny.save_model(Path("own"))
    assert [old == new for old, new in zip(before, fits(), strict=True)] == [False, True]


def test_another_judge_leaves_a_job_unfinished():
    RunFolder(Path("run")).set_scores("capmas", {"unjudged_rows": 0, "judge": {"model": "a"}})
    Path("run/eval/capmas").mkdir()
    jobs = (
        Job("vlm_test", ("test", f"--judge.model={name}"), Path("run"))
        for name in ("a", "b", "null")
    )
    assert [job.is_finished for job in jobs] == [True, False, True]


def test_a_repeated_level_is_refused(cings):
    Path("study.yaml").write_text("grid:\n  rate:\n    low: {}\n    low: {}\n")
    assert "a key is repeated" in cings("study", "--config", "study.yaml", refused=True).err


def test_kept_scores_stand_in_for_their_runs(cings, small):
    small |= {"differences": {"objective": "standard"}, "measures": ["f1", "answer_words"]}
    study = ("study", "--config", save("study.yaml", small), "--scores", "kept", "--in_process")
    cings(*study, "--out", "first")
    shutil.rmtree("runs")
    assert "Job 1" not in cings(*study, "--out", "second").err
    assert read_json("first/report.json") == read_json("second/report.json")
    (difference,) = read_json("second/report.json")["differences"]
    assert difference["levels"] == {"objective": "standard minus <b>"}
    assert list(difference["figures"]) == ["facts f1", "facts answer_words"]

    lost, damaged = Path("kept").iterdir()
    assert b"Zed" not in gzip.decompress(lost.read_bytes())
    lost.unlink()
    commands = [line.split()[1] for line in cings(*study, "--dry-run").out.splitlines()]
    assert commands == ["wave", "fit", "wave", "test"]
    damaged.write_bytes(damaged.read_bytes()[:-9])
    assert f"{damaged} is damaged" in cings(*study, refused=True).err


def test_an_overlay_may_replace_the_level_that_differences_name():
    overlay = save("overlay.yaml", {"replace": {"objective": {"mine": {}}}})
    assert Study.read([STUDIES / "objectives.yaml"]).differences == {"objective": "CInGS"}
    assert not Study.read([STUDIES / "objectives.yaml", overlay]).differences


def test_levels_are_named_as_typed_and_quotes_name_no_other_run():
    Path("study.yaml").write_text("""
steps: {fit: {}, test: {}}
grid:
  size: {1.1: {fit: {data.limit: 3}}, 1.10: {fit: {data.limit: "3"}}, yes: {}}
differences: {size: 1.10}
""")
    study = Study.read([Path("study.yaml")])
    assert (list(study.grid["size"]), study.differences) == (
        ["1.1", "1.10", "yes"],
        {"size": "1.10"},
    )
    assert len(JobGraph(study, Path("runs")).tests) == 2


def test_a_changed_loss_of_ones_own_makes_new_runs(small):
    small["grid"] = {"loss": {"ours": {}, "own": {"fit": {"model.loss": "mine.py:Mine"}}}}

    def jobs_with(code):
        Path("mine.py").write_text(code)
        return JobGraph(Study.read([save("study.yaml", small)]), Path("root")).jobs

    pairs = zip(jobs_with("weight = 1"), jobs_with("weight = 2"), strict=True)
    assert [old.folder == new.folder for old, new in pairs] == [True, True, False, False]
