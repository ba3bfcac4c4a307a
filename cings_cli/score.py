"""`score`: figures from saved answers, without the model that gave them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jsonargparse import ArgumentParser

from cings.data.image_store import ImageStore, folder_of
from cings.data.images import LazyImage
from cings.data.predictions import Prediction, read_predictions, with_gold_answers
from cings.data.source import DataSource
from cings.errors import CingsError
from cings.evaluation.references import read_references
from cings.evaluation.saved_answers import read_saved_answers
from cings.judge.options import JudgeOptions
from cings.reports.position_plot import position_plot
from cings.reports.results import store_results
from cings.runs.answer_folder import AnswerFolder
from cings.runs.folder import RunFolder
from cings.runtime.devices import open_device
from cings.runtime.storage import write_text
from cings.scoring.kilt import score_kilt
from cings.scoring.options import ScoringOptions
from cings.scoring.own_metrics import OwnMetrics
from cings.scoring.rules import QUESTIONS, VLM_RULES
from cings.scoring.scorer import Scorer
from cings.scoring.scores import Scores
from cings_cli.process import prepare_process


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    options = _parser(command, description).parse_args(list(arguments))
    prepare_process()
    path = Path(options.predictions).expanduser()
    rows = _read(path, options)
    place = options.out and _place(
        RunFolder(Path(options.out).expanduser()), path, rows, options.task
    )
    if options.task == "kilt":
        scores = score_kilt(rows)
    elif options.task == "accuracy":
        rows = list(map(OwnMetrics(options.metrics).measured, rows))
        scores = QUESTIONS.score(rows)
        scores["score"] = scores["accuracy"]
    else:
        rows, scores = _examine(rows, options)
    if place and not options.judge.dry_run:
        store_results(*place, rows, scores)
    if options.plot and (plot := position_plot({path.stem: scores})):
        write_text(Path(options.plot).expanduser(), plot)
    print(json.dumps(scores))


def _read(path: Path, options: Any) -> list[Prediction]:
    if options.plot and options.task != "capmas":
        raise CingsError("--plot is for --task capmas.")
    if options.metrics and options.task == "kilt":
        raise CingsError("--metrics does not go with KILT's own scores. Use --task accuracy.")
    if options.task in VLM_RULES:
        gold = options.references and DataSource(
            options.references, options.task, options.subset, options.split, takes_images=True
        )
        return read_saved_answers(options.task, path, gold or None)
    rows = read_predictions(path, need_answers=not options.references)
    if options.references:
        references = read_references(options.references, options.subset, options.split)
        rows = with_gold_answers(rows, references, path)
    if options.task == "d_f1" and (plain := [row.id for row in rows if not row.disambiguations]):
        raise CingsError(
            f"D-F1 needs each question's disambiguations, and the row {plain[0]!r} has none. "
            "Name the AmbigDocs or RAMDocs file as --references."
        )
    return rows


def _examine(rows: list[Prediction], options: Any) -> tuple[list[Prediction], Scores]:
    def image(name: str) -> LazyImage:
        beside = folder_of(options.references or options.predictions)
        return ImageStore(Path(options.images or beside).expanduser()).image(name)

    judge, task = JudgeOptions(**options.judge), VLM_RULES.get(options.task)
    if task and task.needs_judge and not judge.is_wanted and not any(row.findings for row in rows):
        raise CingsError(
            f"{options.task} needs a judge: name one with --judge.model, and perhaps "
            "--judge.base_url. --judge.dry_run true counts the calls first."
        )
    scorer = Scorer(ScoringOptions(options.reader, options.spacy_model, options.metrics), judge)
    scorer.prepare(rows, image)
    return scorer(rows, image, open_device(None))


def _place(
    run: RunFolder, source: Path, rows: Sequence[Prediction], task: str
) -> tuple[RunFolder, str]:
    """The run's own answers stay where they are. Others go under the task's name."""
    has_own_rules = task == "accuracy" and any(row.task or row.disambiguations for row in rows)
    if task == "kilt" or has_own_rules:
        raise CingsError(f"A run folder scores these rows by other rules than --task {task}'s.")
    folder = source.resolve() if source.is_dir() else source.resolve().parent
    name = folder.name if folder.parent == run.scored.resolve() else task
    held = {key: row.prediction for key, row in AnswerFolder(run.scored / name).answered().items()}
    if held and held != {row.id: row.prediction for row in rows}:
        raise CingsError(f"{run.scored / name} holds other answers. Choose another --out.")
    return run, name


def _parser(command: str, description: str) -> ArgumentParser:
    parser = ArgumentParser(
        prog=f"cings {command}",
        description=description,
        usage="%(prog)s --task TASK --predictions PATH [options]",
    )
    add = parser.add_argument
    add(
        "--task",
        choices=["accuracy", "kilt", "d_f1", *VLM_RULES],
        default="accuracy",
        help="The rules.",
    )
    add("--predictions", required=True, help="The answers: a file or, for images, also a folder.")
    add("--references", help="The dataset, for answers that lack their gold. It is joined by id.")
    add("--subset", help="The references' configuration, for a Hub dataset.")
    add("--split", help="The references' split, for a Hub dataset.")
    add("--images", help="CapMAS's images. By default they are beside the references.")
    add("--out", help="A run folder to keep the result in, for `compare`.")
    add("--plot", help="For capmas, an .svg file of accuracy by position.")
    add(
        "--reader",
        "--scoring.reader",
        default=ScoringOptions.reader,
        help="D-F1's SQuAD 2.0 model.",
    )
    add(
        "--spacy_model",
        "--scoring.spacy_model",
        default=ScoringOptions.spacy_model,
        help="AMBER's word vectors.",
    )
    meaning = "Your own, for plain questions, as in [mine.py:is_brief]."
    add("--metrics", "--scoring.metrics", type=list[str], default=[], help=meaning)
    parser.add_class_arguments(JudgeOptions, "judge")
    return parser
