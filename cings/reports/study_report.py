"""A study's one report: `report.html`, `report.json` and `plot.png`."""

import logging
from pathlib import Path

from markupsafe import Markup

from cings.reports.drawing import data_url
from cings.reports.position_plot import position_plot
from cings.reports.rendering import templates
from cings.reports.study_plot import study_plot
from cings.runtime.storage import remove, write_bytes, write_json, write_text
from cings.scoring.bootstrap import CONFIDENCE, RESAMPLES
from cings.studies.estimates import difference, estimate
from cings.studies.jobs import JobGraph
from cings.studies.sheets import Sheets
from cings.studies.study import Study
from cings.studies.tables import Table, our_table, papers_table

logger = logging.getLogger("cings")

_FORMAT_VERSION = 1
_CAVEATS = (
    "dropped_rows",
    "cut_rows",
    "unfinished_rows",
    "empty_rows",
    "unclear_rows",
    "unjudged_rows",
    "judge_failed_rows",
)


def write_report(study: Study, graph: JobGraph, sheets: Sheets, folder: Path) -> list[Table]:
    """Returns our tables."""
    results = [estimate(cell, study.measures, sheets) for cell in graph.cells]
    ours, paper = our_table("Ours", study, results), papers_table(study)
    paired = [difference(*pair, study.measures, sheets) for pair in graph.pairs()]
    differences = our_table("Differences", study, paired)
    found = {column for result in results for column in result.estimates}
    for dataset, _, key in (name.rpartition(" ") for name in study.measures):
        keys = {one for name, one in found if dataset in ("", name)}
        if key not in keys and any(
            result.scores and (not dataset or dataset in result.scores) for result in results
        ):
            logger.warning("No run has the measure %r.", f"{dataset} {key}".strip())
    plot = study_plot(study, ours, paper)
    captions = {
        ", ".join(one.levels.values()): one.scores["capmas"]
        for one in results
        if "capmas" in one.scores
    }
    cells = [
        row
        | {
            "seeds": result.seeds,
            "runs": list(dict.fromkeys(str(job.folder) for jobs in cell.tests for job in jobs)),
            "rows": sum(scores["rows"] for scores in result.scores.values()),
            "caveats": {
                key: total
                for key in _CAVEATS
                if (total := sum(one.get(key, 0) for one in result.scores.values()))
            },
        }
        for row, result, cell in zip(ours.as_json(), results, graph.cells, strict=True)
    ]
    page = (
        templates()
        .get_template("study.html.jinja")
        .render(
            study=study,
            ours=ours,
            differences=differences,
            paper=paper,
            cells=cells,
            plot=plot and data_url(plot),
            positions=Markup(position_plot(captions)),
            confidence=CONFIDENCE,
            resamples=RESAMPLES,
        )
    )
    write_text(folder / "report.html", page)
    if plot:
        write_bytes(folder / "plot.png", plot)
    else:
        remove(folder / "plot.png")
    content = {
        "format_version": _FORMAT_VERSION,
        "title": study.title,
        "note": study.note,
        "confidence": CONFIDENCE,
        "cells": cells,
        "differences": differences.as_json(),
        "paper": study.paper,
    }
    write_json(folder / "report.json", content)
    return [ours, differences] if differences.columns else [ours]
