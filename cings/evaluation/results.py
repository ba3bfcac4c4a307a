"""A dataset's answers with their scores, and how a run folder keeps them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from cings.data.predictions import Prediction
from cings.reports.rendering import position_plot
from cings.runs.folder import AnswerFolder, RunFolder
from cings.runtime.storage import read_json, remove, write_text
from cings.scoring.scores import Scores

_SPENT = ("prompt_tokens", "completion_tokens")
_KNOWN_AT_FIRST = ("judge", "dropped_rows", "stale", "audit")


@dataclass(frozen=True)
class Result:
    """`predictions` are in the order of the rows, and `scores` is the entry of `metrics.json`."""

    predictions: Sequence[Prediction] = field(repr=False)
    scores: Scores


def with_counts(rows: Sequence[Prediction], scores: Scores) -> Result:
    counts = Counter(cut_rows=0, unfinished_rows=0, empty_rows=0)
    for row in rows:
        counts.update(
            cut_rows=row.context_cut, unfinished_rows=row.unfinished, empty_rows=row.is_empty
        )
        if row.is_rejected or _SPENT[0] in row.decoding:
            counts.update({name: row.decoding.get(name, 0) for name in _SPENT})
            counts["rejected_rows"] += row.is_rejected
    return Result(rows, scores | dict(counts))


def stored(run: RunFolder, name: str, result: Result) -> Result:
    """Writes the result to the run folder. Facts that only the first scoring knew are kept."""
    folder = AnswerFolder(run.scored / name)
    earlier = read_json(run.metrics).get(name, {}) if run.metrics.exists() else {}
    kept = (key for key in _KNOWN_AT_FIRST if key not in result.scores)
    entry = result.scores | {key: earlier[key] for key in kept if key in earlier}
    folder.finish(result.predictions)
    remove(folder.checker_journal)
    if plot := position_plot({run.root.resolve().name: entry}):
        write_text(folder.root / "position.svg", plot)
    else:
        remove(folder.root / "position.svg")
    run.set_scores(name, entry)
    return Result(result.predictions, entry)
