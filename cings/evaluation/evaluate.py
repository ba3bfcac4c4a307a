"""`test` for one dataset, from Python and with no Trainer."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from cings.batches.prompt_builder import PromptBuilder, ResultNames
from cings.data.examples import Example
from cings.data.fields import ContextChoice
from cings.data.folder import DataFolder
from cings.data.native_rows import native_row
from cings.data.predictions import MatchRule, Prediction
from cings.data.row_images import ImageOptions, RowImages
from cings.data.selection import Selection
from cings.data.source import DataSource, Unanswerable
from cings.engines.engine import AnswerFunction, Engine, FunctionEngine
from cings.errors import CingsError, require_at_least
from cings.evaluation.evaluation import Evaluation, OutputFolder
from cings.evaluation.results import Result
from cings.judge.options import JudgeOptions
from cings.runs.folder import AnswerFolder, RunFolder
from cings.runtime.storage import default_cache_folder
from cings.scoring.metric import MetricLike
from cings.scoring.options import ScoringOptions
from cings.scoring.scorer import Scorer


def evaluate(
    engine: Engine | AnswerFunction,
    rows: str | PathLike[str] | Iterable[Mapping[str, Any]],
    metrics: Sequence[MetricLike] = (),
    *,
    out: str | PathLike[str] | None = None,
    name: str | None = None,
    overwrite: bool = False,
    judge: JudgeOptions | None = None,
    rule: MatchRule | None = None,
    images: str | PathLike[str] | None = None,
    max_new_tokens: int = 300,
    batch_size: int | None = None,
    unanswerable: Unanswerable = "drop",
    version: str | None = None,
    faithfulness: bool = False,
    checker: str = ScoringOptions.checker,
    refusals: Sequence[str] = (),
) -> Result:
    """Ask the rows' questions, and return the `scores` and the `predictions`.

    Args:
        engine: An `Answerer`, a `ServedModel`, or a function that answers a list of rows.
        rows: A file, a dataset folder or a Hub id, or the rows themselves.
        metrics: Your own, beside accuracy, exact match and F1.
        out: A run folder to write to. An evaluation that was stopped continues from there.
        name: The dataset's name in that folder, by default the file's.
        overwrite: Replace the answers that the folder has under that name.
        judge: For the metrics that need one.
        rule: How answers are matched: `squad`, or by default `strict`.
        images: The folder or zip that holds the rows' images. By default the file's folder.
        max_new_tokens: The most tokens in a model's answer.
        batch_size: The most rows to answer at once. By default as many as suit the engine.
        unanswerable: `keep` asks the questions that their context does not answer too.
        version: Names the system behind a function. Its saved answers are continued only if they
            have the same one, since nothing else shows what it calls.
        faithfulness: Check answers against their passages. The rows then need no gold answers.
        checker: What does that: a checker's name or folder, or `judge`.
        refusals: Phrases that make an answer a refusal, beside the usual English ones.
    """
    require_at_least(1, "max_new_tokens", max_new_tokens)
    require_at_least(1, "batch_size", batch_size)
    if not (isinstance(engine, Engine) or callable(engine)):
        raise CingsError(f"The engine must be a cings.Answerer or a function, not {engine!r}.")
    engine = engine if isinstance(engine, Engine) else FunctionEngine(engine, version)
    path, given = (str(rows), None) if isinstance(rows, str | PathLike) else ("rows", list(rows))
    source = DataSource(path, rows=given, takes_images=True, unanswerable=unanswerable)
    builder = _prompt_builder(engine, source, images, max_new_tokens, batch_size)
    suite = builder.suite(ResultNames(name), need_answers=not faithfulness)

    phrases = [refusals] if isinstance(refusals, str) else list(refusals)
    scoring = ScoringOptions(
        rule=rule, faithfulness=faithfulness, checker=checker, refusals=phrases
    )
    scorer = Scorer(scoring, judge or JudgeOptions(), metrics)
    destination = OutputFolder(RunFolder(Path(out).expanduser()), overwrite) if out else None
    if destination and isinstance(engine, FunctionEngine) and not (version or overwrite):
        _refuse_unknown_answers(AnswerFolder(destination.run.scored / suite.datasets[0].name))
    (result,) = Evaluation(suite, engine, scorer, destination).run().values()
    return result


def answers_to(
    engine: Engine, rows: Sequence[Example], name: str, where: OutputFolder, max_new_tokens: int
) -> list[Prediction | None]:
    """Answers the rows, and saves them so that a rerun continues. A row too long has None."""
    numbered = [native_row(row) | {"id": number} for number, row in enumerate(rows)]
    context = ContextChoice("gold" if any(row.has_context for row in rows) else "none")
    source = DataSource(name, rows=numbered, context=context)
    builder = _prompt_builder(engine, source, None, max_new_tokens, None)
    suite = builder.suite(ResultNames(name), need_answers=False)
    (result,) = Evaluation(suite, engine, None, where).run().values()
    found = {row.id: row for row in result.predictions}
    return [found.get(str(number)) for number in range(len(rows))]


def _prompt_builder(
    engine: Engine,
    source: DataSource,
    images: str | PathLike[str] | None,
    max_new_tokens: int,
    batch_size: int | None,
) -> PromptBuilder:
    folder = Path(images).expanduser() if images else None
    selection = Selection(source, DataFolder(), images=folder)
    row_images = RowImages(selection, default_cache_folder(), ImageOptions())
    size = batch_size or engine.batch_size
    selection = row_images.screening(selection)
    return PromptBuilder(
        selection, row_images, engine.input_spec, max_new_tokens, sys.maxsize, size
    )


def _refuse_unknown_answers(folder: AnswerFolder) -> None:
    if folder.has_answers:
        raise CingsError(
            f"{folder.root} holds answers, and nothing shows that the same system gave them. "
            "Pass overwrite=True. With a `version`, an evaluation can be continued."
        )
