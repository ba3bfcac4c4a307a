"""The VLM benchmarks through `test`, and on into `compare`."""

from pathlib import Path

import pytest

from cings import CingsError
from cings.data.source import DataSource
from cings.models.vision.tower import VisionTower
from files import read_json, read_rows
from vlm_benchmark_files import save_hub_copies, save_official

ON_THE_HUB = ("pope", "llava_wild", "mmbench", "scienceqa", "mme", "gqa")
SHORT = "\nAnswer the question using a single word or phrase."
LETTER = "\nAnswer with the option's letter from the given choices directly."
# AMBER's descriptions need spaCy's vectors, which tests do not have.
ALL = ("--data.paths", "{amber: data/amber/data/query/query_discriminative.json}")


def answers(root, name):
    return read_rows(f"{root}/eval/{name}/predictions.jsonl")


def test_official_files_and_hub_copies_ask_the_same(finished):
    scores = finished.benchmarks("official", "--data.folder", save_official("data").name, *ALL).json
    assert list(scores) == [
        "pope",
        "amber",
        "llava_wild",
        "capmas",
        "mmbench",
        "scienceqa",
        "mme",
        "gqa",
    ]
    assert [entry["rows"] for entry in scores.values()] == [9, 1, 2, 2, 3, 2, 4, 1]
    assert [name for name, entry in scores.items() if entry["score"] is None] == [
        "llava_wild",
        "capmas",
    ]
    finished.benchmarks(
        "hub", "--data.folder", save_hub_copies("copies"), "--data.benchmarks", ",".join(ON_THE_HUB)
    )
    for name in ON_THE_HUB:
        official, hub = (
            [
                (row["question"], row["answers"], row["prediction"], row["gold"])
                for row in answers(root, name)
                if row["image"]
            ]
            for root in ("official", "hub")
        )
        assert official == hub, name
    first = {name: answers("official", name)[0] for name in scores}
    assert first["pope"]["question"] == "Is it red?" + SHORT
    assert first["mme"]["question"] == "Is it Zed?" + SHORT
    assert first["mmbench"]["question"] == "Hint.\nWhich\npet?\nA. cat\nB. dog" + LETTER
    assert (
        first["scienceqa"]["question"]
        == "Context: It flies.\nWhich is a bird?\nA. cod\nB. owl" + LETTER
    )
    for name in ("pope", "amber", "mmbench", "scienceqa", "mme", "gqa"):
        again = finished("score", "--task", name, "--predictions", "official").json
        assert again.items() <= scores[name].items()


@pytest.mark.parametrize("batch", [2, 4, 32])
def test_an_image_is_encoded_once_and_the_answers_do_not_change(finished, monkeypatch, batch):
    pope, encoded, encode = (
        ("--data.benchmarks", "pope", "--data.folder", save_official("data")),
        [],
        VisionTower.forward,
    )
    finished.benchmarks("alone", *pope, "--data.eval_batch_size", 1)

    def recording(self, images):
        encoded.extend(image.name for image in images)
        return encode(self, images)

    monkeypatch.setattr(VisionTower, "forward", recording)
    finished.benchmarks("run", *pope, "--data.eval_batch_size", batch)
    assert sorted(encoded) == ["blue.jpg", "red.jpg"]
    assert answers("run", "pope") == answers("alone", "pope")


def test_judging_follows_later_and_reaches_the_page(finished, judge):
    save_official("data")
    some = ("--data.benchmarks", "pope,llava_wild,capmas", "--model.max_new_tokens", 12)
    assert "capmas awaits a judge" in finished.benchmarks("run", *some).err
    dry = finished.benchmarks("run", *some, *judge.options, "--judge.dry_run", "true").json
    assert [dry[name]["judge"]["calls_needed"] for name in ("llava_wild", "capmas")] == [4, 6]
    assert not judge.requests

    judge.script = [401]
    finished.benchmarks("other", *some, *judge.options, "--judge.concurrency", 1, refused=True)
    assert len(answers("other", "capmas")) == 2  # Every answer outlasts the judge's failure.
    scores = finished.benchmarks("run", *some, *judge.options).json
    assert (
        scores["llava_wild"]["score"],
        scores["capmas"]["recall"],
        scores["capmas"]["judge"]["calls"],
    ) == (50, 60, 6)
    assert finished.benchmarks("run", *some).json == scores
    for task in ("llava_wild", "capmas"):
        later = (
            "--predictions",
            "other",
            "--images",
            "data/capmas",
            "--out",
            "other",
            *judge.options,
        )
        assert finished("score", "--task", task, *later).json["judge"]["calls"] == 0
    assert read_json("other/metrics.json")["capmas"]["f1"] == scores["capmas"]["f1"]

    assert "grounding" in finished("compare", "run", "other", "--out", "report").out
    report = read_json("report/report.json")["datasets"]
    assert report["pope"]["differences"]["other"]["f1"] == {"difference": 0, "low": 0, "high": 0}
    assert report["pope"]["higher_is_better"] == {"f1": True, "accuracy": True, "yes_rate": None}
    for file in ("report/report.html", "run/eval/capmas/position.svg"):
        assert "by their position" in Path(file).read_text()


def test_missing_images_are_refused_or_counted(finished):
    (save_official("data") / "pope/images/red.jpg").unlink()
    pope = ("--data.benchmarks", "pope")
    assert "--data.skip_missing_images" in finished.benchmarks("run", *pope, refused=True).err
    scores = finished.benchmarks(
        "run", *pope, "--data.skip_missing_images", "true", "--data.limit", 2
    ).json
    assert (scores["pope"]["rows"], scores["pope"]["dropped_rows"]) == (2, 6)


def test_what_scoring_lacks_is_said_before_any_answer(finished, cings):
    save_official("data")
    amber = ("--data.benchmarks", "amber", "--scoring.spacy_model", "absent")
    assert "python -m spacy download" in finished.benchmarks("run", *amber, refused=True).err
    assert (
        "needs configs/vlm_eval.yaml"
        in cings.benchmarks("run", "--data.benchmarks", "pope", refused=True).err
    )
    assert not Path("run/eval").exists()
    finished.benchmarks("run", *amber, stage="predict")
    assert read_rows("run/predict/amber/predictions.jsonl")[0]["gold"]["tempting"] == [
        ["dog", "puppy"]
    ]


def test_each_benchmark_has_its_own_answer_limit(finished):
    save_official("data")
    finished.benchmarks("run", "--data.benchmarks", "gqa,capmas", "--model.max_new_tokens", "null")
    limits = [
        read_json(f"run/eval/{name}/manifest.json")["settings"]["max_new_tokens"]
        for name in ("gqa", "capmas")
    ]
    assert limits == [128, 256]  # half of the tiny model's window


@pytest.mark.parametrize(
    ("file", "question"),
    [
        ("pope/coco_pope_random.json", "Is it red?"),
        ("amber/data/query/query_all.json", "Is it Bo?"),
        ("llava_wild/questions.jsonl", "What is it?"),
        ("mmbench/mmbench_dev.tsv", "Which\npet?"),
        ("scienceqa/problems.json", "Which is a bird?"),
        ("gqa/testdev_balanced_questions.json", "Is it wet?"),
    ],
)
def test_an_empty_question_is_not_asked(file, question):
    path, name = save_official("data") / file, Path(file).parts[0]
    path.write_text(path.read_text().replace(question, ""))
    with pytest.raises(CingsError, match=rf"{path.name}.*' is empty"):
        DataSource(f"data/{name}", name, takes_images=True).read([])


def test_an_empty_split_is_not_left_out_of_popes_mean():
    (save_official("data") / "pope/coco_pope_random.json").write_text("")
    with pytest.raises(CingsError, match=r"coco_pope_random\.json has no rows"):
        DataSource("data/pope", "pope", takes_images=True).read([])
