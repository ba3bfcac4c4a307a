"""Stores a dataset's scored answers in a run folder."""

from collections.abc import Sequence

from cings.data.predictions import Prediction
from cings.reports.position_plot import position_plot
from cings.runs.answer_folder import AnswerFolder
from cings.runs.folder import RunFolder
from cings.runtime.storage import read_json, write_text
from cings.scoring.scores import Scores


def store_results(run: RunFolder, name: str, rows: Sequence[Prediction], scores: Scores) -> Scores:
    """Returns the entry of `metrics.json`. Scoring again keeps what only a first pass knew."""
    folder = AnswerFolder(run.scored / name)
    earlier = read_json(run.metrics).get(name, {}) if run.metrics.exists() else {}
    kept = {key: earlier[key] for key in ("judge", "dropped_rows") if key in earlier}
    counts = {
        "cut_rows": sum(row.context_cut for row in rows),
        "unfinished_rows": sum(row.unfinished for row in rows),
        "empty_rows": sum(row.is_empty for row in rows),
    }
    entry = scores | counts | {key: value for key, value in kept.items() if key not in scores}
    folder.finish(rows)
    if plot := position_plot({run.root.resolve().name: entry}):
        write_text(folder.root / "position.svg", plot)
    run.set_scores(name, entry)
    return entry
