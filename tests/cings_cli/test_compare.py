import re
from pathlib import Path

import pytest

from files import read_json, write_rows


def answer(run, said, dataset="qa", first_id=0, **fields):
    rows = [
        {"id": number, "prediction": text, "answers": ["Ana"], **fields}
        for number, text in enumerate(said, start=first_id)
    ]
    write_rows(f"{run}/eval/{dataset}/predictions.jsonl", rows)


def compared(cings, *runs):
    outcome = cings("compare", *runs, "--out", "report")
    page = Path("report/report.html").read_text(encoding="utf-8")
    return outcome.out, read_json("report/report.json")["datasets"], page


def test_table_json_and_page_agree(cings):
    answer("old", ["Ana"] * 10 + ["Bo"] * 30, original_answers=["Bo"])
    answer("new", ["Bo"] * 2 + ["Ana"] * 38, original_answers=["Bo"])
    table, datasets, page = compared(cings, "old", "new")

    found = datasets["qa"]["differences"]["new"]
    assert [scores["score"] for scores in datasets["qa"]["scores"].values()] == [25, 95]
    assert found["accuracy"]["difference"] == pytest.approx(70)
    assert found["memorisation_ratio"]["difference"] == pytest.approx(-70)
    assert datasets["qa"]["disagreements"] == [str(n) for n in (0, 1, *range(10, 40))]
    interval = "[{low:+.1f}, {high:+.1f}]".format(**found["accuracy"])
    assert all(text in shown for text in ("95.0", "+70.0", interval) for shown in (table, page))
    assert page.count("<td>better") == 4
    assert "Right only for new: 30 of 40" in page
    assert "Right only for old: 2 of 40" in page


def test_rows_are_paired_by_id_and_the_unpaired_are_reported(cings):
    answer("old", ["Bo", "Ana", "Bo"])
    answer("new", ["Ana", "Bo", "Ana", "Ana"], first_id=1)
    answer("new", ["Ana"], dataset="extra")
    table, datasets, _ = compared(cings, "old", "new")
    assert datasets["qa"]["rows"] == 2
    assert datasets["qa"]["differences"]["new"]["f1"] == {"difference": 0, "low": 0, "high": 0}
    assert "new: 2 rows left out" in table
    assert "old was not tested on this dataset" in table


def test_empty_answers_are_pointed_out(cings):
    answer("old", ["", " :", "Bo", "7", "*"], answers=["*"])
    answer("new", ["*"] * 5, answers=["*"])
    table, datasets, page = compared(cings, "old", "new")
    (note,) = datasets["qa"]["notes"]
    assert note == "old: 2 rows with an empty answer."
    assert note in table
    assert note in page


def test_the_page_loads_nothing_and_users_text_stays_text(cings):
    markup = '<script src="x"></script>{{ 6 * 7 }}'
    for run, said in (("<i>[bold]old", markup), ("new", "Ana")):
        answer(run, [said], dataset="<u>", question=markup, context=markup)
    table, _, page = compared(cings, "<i>[bold]old", "new")
    assert not re.search(r"<(script|link|img|i|u)\b|url\(|@import", page)
    assert page.count("{{ 6 * 7 }}") == 3
    assert "<i>[bold]old" in table


def test_runs_of_one_name_are_told_apart(cings):
    for run in ("a/run", "b/run", "c"):
        answer(f"runs/{run}", ["Ana"])
    _, datasets, _ = compared(cings, "runs/a/run", "runs/b/run", "runs/c")
    assert list(datasets["qa"]["differences"]) == ["b/run", "runs/c"]


def test_real_runs_compare_as_they_scored(cings, trained):
    cings.fit("brief", config="text_standard.yaml")
    brief = cings.test("brief", "--model.pretrained", "brief/export").json["facts"]
    cings.test("learnt", "--model.pretrained", trained)
    _, datasets, page = compared(cings, "brief", "learnt")
    assert datasets["facts"]["scores"]["brief"].items() <= brief.items()
    assert datasets["facts"]["scores"]["learnt"]["score"] == 100
    assert "<td>trained: objective<td>standard<td>cings" in page


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ([], "at least one run folder"),
        (["old", "--gate"], "at least two run folders"),
        (["old", "--require=accuracy"], "takes a bound in quotes"),
        (["old", "./old"], "old is named twice"),
        (["old", "absent"], "There is no run folder absent"),
        (["old", "old/eval"], "old/eval has no eval/<dataset>/predictions.jsonl"),
        (["old", "elsewhere"], "No two of the runs were tested on the same dataset"),
        (["old", "shifted"], "no row id is common to old, shifted"),
        (["old", "relabelled"], "the row '0' has other gold answers in relabelled"),
    ],
)
def test_runs_that_cannot_be_compared_are_refused(cings, runs, message):
    answer("old", ["Ana"])
    answer("elsewhere", ["Ana"], dataset="other")
    answer("shifted", ["Ana"], first_id=1)
    answer("relabelled", ["Ana"], answers=["Bo"])
    assert message in cings("compare", *runs, "--out", "report", refused=True).err
    assert not Path("report").exists()


def test_the_average_counts_each_dataset_once_and_has_an_interval(cings):
    answer("old", ["Bo"] * 10)
    answer("new", ["Ana"] * 5 + ["Bo"] * 5)
    answer("old", ["Ana"] * 40, dataset="large")
    answer("new", ["Ana"] * 40, dataset="large")
    table, datasets, page = compared(cings, "old", "new")
    average = read_json("report/report.json")["average"]
    assert average["scores"] == {"old": 50, "new": 75}
    whole = datasets["qa"]["differences"]["new"]["accuracy"]
    assert average["differences"]["new"] == pytest.approx({k: v / 2 for k, v in whole.items()})
    assert "+25.0" in table and "+25.0" in page


def test_a_missing_metric_and_another_rule_are_noted(cings):
    answer("old", ["Ana"], own_metrics={"is_brief": 1}, context_cut=False)
    answer("new", ["Ana"], rule="strict")
    assert compared(cings, "old", "new")[1]["qa"]["notes"] == [
        "new: it has no figure for is brief, so that is not compared.",
        "The rules differ, so the scores do not compare: old has squad; new has strict.",
    ]


def test_the_same_rows_under_another_name_are_paired(cings):
    answer("old", ["Ana", "Ana"])
    answer("new", ["Ana", "Bo"], dataset="qa-shuffled")
    _, datasets, _ = compared(cings, "old", "new")
    assert datasets["qa"]["differences"]["new"]["accuracy"]["difference"] == -50
    assert datasets["qa"]["notes"] == ["new: these are its answers to qa-shuffled."]
    answer("new", ["Bo", "Bo"])
    _, datasets, _ = compared(cings, "new/eval/qa", "new/eval/qa-shuffled")
    assert datasets["qa"]["differences"]["qa-shuffled"]["accuracy"]["difference"] == 50
