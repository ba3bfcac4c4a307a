"""`score`: figures from saved answers, without the model that gave them."""

import json
import sys
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated

from cings.data.marked_context import MarkedContext
from cings.data.records.files import UTF_8
from cings.data.source import DataSource
from cings.errors import CingsError
from cings.evaluation.rescoring import TASKS, SavedAnswers
from cings.judge.options import JudgeOptions
from cings.runs.folder import RunFolder
from cings.scoring.options import ScoringOptions
from cings.scoring.scorer import Scorer
from cings_cli.tables import print_report


@dataclass(frozen=True)
class _Scoring(ScoringOptions):
    """How answers are scored"""

    faithfulness: bool = field(default=True, init=False)  # The task decides.


@dataclass(frozen=True)
class _Reading:
    """How the answers are read

    Args:
        columns: Your names for their columns, as in {prediction: reply, answer: gold}.
        encoding: Of files that are not UTF-8.
        context_tags: The tags around passages that stand within a log's messages, as in document.
        context_pattern: A regular expression for such a passage.
        name: The dataset's name in the run folder. By default the task's.
    """

    columns: dict[str, str] | None = None
    encoding: str = UTF_8
    context_tags: list[str] | str | None = None
    context_pattern: str | None = None
    name: str | None = None


def score(
    *,
    predictions: Path,
    task: Annotated[str, {"choices": TASKS}] = "accuracy",
    references: str | None = None,
    subset: str | None = None,
    split: str | None = None,
    images: Path | None = None,
    out: Path | None = None,
    group_by: str | None = None,
    reading: _Reading,
    scoring: _Scoring,
    judge: JudgeOptions,
) -> None:
    """
    Args:
        predictions: The answers: a file or, for images, also a folder.
        task: The rules.
        references: The dataset, for answers that lack their gold. It is joined by id. For
            the output of one of OpenAI's batches, it is the batch's input.
        subset: The references' configuration, for a Hub dataset.
        split: The references' split, for a Hub dataset.
        images: CapMAS's images. By default they are beside the references.
        out: A run folder to keep the result in, for `compare`.
        group_by: For faithfulness, give the figures for each value of this field, or each day.
    """
    if reading.name and not out:
        raise CingsError("--name names the result in a run folder, so it needs --out.")
    encoding, gold = reading.encoding, None
    if references:
        gold = DataSource(references, "auto", subset, split, takes_images=True, encoding=encoding)
    columns = reading.columns or {}
    marked = MarkedContext.of(reading.context_tags, reading.context_pattern)
    answers = SavedAnswers(
        task, predictions, gold, images, reading.name, columns, encoding, marked, group_by
    )
    is_checked = task == "faithfulness"
    options = replace(ScoringOptions(**asdict(scoring)), faithfulness=is_checked)
    if task == "d_f1" or (is_checked and (out or options.checker != "judge")):
        from cings_cli.process import prepare_process  # The other tasks need no torch.

        prepare_process()
    scores, report = answers.score(Scorer(options, judge), RunFolder(out) if out else None)
    if report and sys.stdout.isatty():
        print_report(report)
    else:
        print(json.dumps(scores))
