"""The studies of docs/results.md, whose figures must follow from the scores that are kept."""

import re
from functools import cache
from pathlib import Path

from cings.studies.jobs import JobGraph
from cings.studies.study import Study
from files import CONFIGS, REPOSITORY, read_json

SCORES = REPOSITORY / "docs/results/scores"
PROBES = ("attention", "attention sinks", "attention reliance")
RECIPES = ("retrieval", "retrieval larger")
NAMES = ("choices", "choices further", "accuracy", "adacad", "photographs", *RECIPES, *PROBES)


def configs(names):
    return [CONFIGS / f"studies/small/{name}.yaml" for name in ("base", *names.split())]


def jobs(names):
    return JobGraph(Study.read(configs(names)), Path("root")).jobs


def rebuild_report(cings, names):
    stacked = (f"--config={path}" for path in configs(names))
    cings("study", *stacked, "--scores", SCORES, "--report_only", "--out", "report")
    return read_json("report/report.json")


def test_studies_share_their_models():
    def models(names):
        return {job for job in jobs(names) if job.step == "fit"}

    assert set() < models("adacad") < models("pictures") < models("accuracy")
    assert set() < models("attention sinks") < models("attention") == models("photographs")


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


def columns(row, measures="accuracy exact_match"):
    return [f"{row} {measure}" for measure in measures.split()]


def of_model(places):
    return [f"{{0}}/{place.strip()}" for place in places.split(",")]


SHORT_ANSWERS = of_model(
    """xquad-gold accuracy, xquad-distractors accuracy, xquad-swapped accuracy,
    xquad-distractors f1, xquad-missing correct_refusals, xquad-distractors false_refusals"""
)
LONG_ANSWERS = of_model("clapnq f1, clapnq_unanswerable correct_refusals, clapnq false_refusals")
ELSEWHERE = of_model(
    "aws f1, aws unsupported_rate, aws false_refusals, dolly rouge_l, dolly answer_words"
)
HEADLINE = of_model(
    "xquad-distractors accuracy, xquad-missing correct_refusals, xquad-distractors false_refusals"
)
IMAGES = of_model("paired accuracy, pope f1, pope yes_rate, captions chair, captions cover")
SEGMENTS = "context response other context_mass"
# For each table with intervals, in order: its study, and where each column's figures come from, as
# levels/dataset measure. {0} is a row's first cell, which an empty one takes from the row above.
TABLES = {
    "docs/results.md": [
        ("retrieval", SHORT_ANSWERS),
        ("retrieval", LONG_ANSWERS),
        ("retrieval", ELSEWHERE),
        ("retrieval larger", SHORT_ANSWERS),
        ("accuracy", columns("gold/{0}/{2}")),
        ("accuracy", columns("{0}/CInGS minus {1}/average")),
        (
            "accuracy",
            [f"gold/{model}/nq_swap memorisation_ratio" for model in ("{0}", "CInGS minus {0}")],
        ),
        ("accuracy", columns("none/{0}/{2}")),
        ("adacad", columns("{0}/{1}/average")),
        ("attention", columns("{0}/{1}", SEGMENTS)),
        ("attention", columns("{0}/average", "context_peak context_with_sinks")),
        ("attention reliance", columns("{0}/xquad", "fall_if_removed fall_if_swapped")),
        ("photographs", IMAGES),
    ],
    "README.md": [("retrieval", HEADLINE)],
}
IN_THE_REPORTS = {
    "XQuAD": "xquad",
    "NQ": "nq",
    "NQ-Swap": "nq_swap",
    "no training": "as it is",
}
INTERVAL = re.compile(r"([-+]?\d+\.\d) \[([-+]?\d+\.\d), ([-+]?\d+\.\d)\]")


def stated_figures(page):
    text = (REPOSITORY / page).read_text()
    tables = filter(INTERVAL.search, re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE))
    stated = []
    for table, (study, places) in zip(tables, TABLES[page], strict=True):
        labels = {}
        for line in table.splitlines()[2:]:
            cells = enumerate(cell.strip() for cell in line.split("|")[1:-1])
            labels |= {n: IN_THE_REPORTS.get(cell, cell) for n, cell in cells if cell}
            for place, figure in zip(places, INTERVAL.findall(line), strict=False):
                key = place.format(*map(labels.get, range(3)))
                stated.append((study, key, tuple(map(float, figure))))
    assert len(stated) == len(INTERVAL.findall(text))
    return stated


def test_each_figure_in_the_docs_is_that_of_its_row_and_column(cings):
    @cache
    def rebuilt(study):
        report = rebuild_report(cings, study)
        return {
            "/".join([*row["levels"].values(), column]): tuple(
                round(figure[key], 1) for key in ("mean", "low", "high")
            )
            for row in (*report["cells"], *report["differences"])
            for column, figure in row["figures"].items()
        }

    for page in TABLES:
        for study, key, figure in stated_figures(page):
            assert figure == rebuilt(study)[key], f"{page}: {study}, {key}"
