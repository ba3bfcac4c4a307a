"""The studies of docs/results.md, whose figures must follow from the scores that are kept."""

import re
from pathlib import Path

from cings.studies.jobs import JobGraph
from cings.studies.study import Study
from files import CONFIGS, REPOSITORY, read_json

SCORES = REPOSITORY / "docs/results/scores"
ON_THE_SAME_MODELS = ("adacad", "attention", "attention sinks", "attention reliance", "pictures")
NAMES = ("choices", "choices further", "accuracy", *ON_THE_SAME_MODELS)


def configs(names):
    return [CONFIGS / f"studies/small/{name}.yaml" for name in ("base", *names.split())]


def jobs(names):
    return JobGraph(Study.read(configs(names)), Path("root")).jobs


def rebuild_report(cings, names):
    stacked = (f"--config={path}" for path in configs(names))
    cings("study", *stacked, "--scores", SCORES, "--report_only", "--out", "report")
    return read_json("report/report.json")


def test_the_other_studies_use_the_models_of_the_first():
    for names in ON_THE_SAME_MODELS:
        assert {job for job in jobs(names) if job.step == "fit"} < set(jobs("accuracy"))


def test_every_kept_score_is_of_a_run_that_the_configs_still_describe():
    runs = {f"{job.folder.name}.json.gz" for names in NAMES for job in jobs(names)}
    assert set() < {path.name for path in SCORES.iterdir()} <= runs


def test_a_wide_report_shows_its_averages_first(cings):
    report = rebuild_report(cings, "adacad")
    page = Path("report/report.html").read_text()
    assert page.index("average answer_words") < page.index("xquad accuracy")
    first_row = report["cells"][0]["figures"]
    first_figure = re.search(r'<td class="number">\s*([\d.]+)', page)[1]
    assert first_figure == f"{first_row['average accuracy']['mean']:.1f}"


def test_the_figures_in_the_docs_follow_from_the_kept_scores(cings):
    rebuilt = set()
    for names in NAMES:
        report = rebuild_report(cings, names)
        rebuilt |= {
            tuple(round(one[key], 1) for key in ("mean", "low", "high"))
            for row in (*report["cells"], *report["differences"])
            for one in row["figures"].values()
        }
    for page in ("docs/results.md", "README.md"):
        text = (REPOSITORY / page).read_text()
        stated = re.findall(r"([-+]?\d+\.\d) \[([-+]?\d+\.\d), ([-+]?\d+\.\d)\]", text)
        assert set() < {tuple(map(float, one)) for one in stated} <= rebuilt
