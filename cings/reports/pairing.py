"""Finds datasets that are the same rows under another suffix, such as pope and pope-shuffled."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from cings.data.prediction_files import read_predictions
from cings.reports.evaluated_run import EvaluatedRun
from cings.runs.answer_folder import AnswerFolder


def with_paired_names(runs: Sequence[EvaluatedRun]) -> list[EvaluatedRun]:
    """A dataset that no other run has takes the name of an earlier run's with the same rows."""
    if all(run.is_one_dataset for run in runs):
        (name,) = runs[0].datasets
        return [_renamed(run, dict.fromkeys(run.datasets, name)) for run in runs]

    @cache
    def rows(folder: AnswerFolder) -> set[tuple[str, tuple[str, ...]]]:
        return {(row.id, row.answers) for row in read_predictions(folder.predictions)}

    paired: list[EvaluatedRun] = []
    for run in runs:
        earlier = {name: one for other in paired for name, one in other.datasets.items()}
        matches = [
            (own, name)
            for own in run.datasets.keys() - earlier.keys()
            for name in earlier.keys() - run.datasets.keys()
            if _share_a_stem(own, name) and rows(run.datasets[own]) == rows(earlier[name])
        ]
        uses = Counter(name for match in matches for name in match)
        paired.append(_renamed(run, {a: b for a, b in matches if uses[a] == uses[b] == 1}))
    return paired


def _share_a_stem(first: str, second: str) -> bool:
    return first.partition("-")[0] == second.partition("-")[0]


def _renamed(run: EvaluatedRun, names: dict[str, str]) -> EvaluatedRun:
    return replace(run, datasets={names.get(name, name): one for name, one in run.datasets.items()})
