"""`score`: figures from saved answers, without the model that gave them."""

import json
from collections.abc import Sequence
from dataclasses import fields

from cings.data.predictions import MatchRule
from cings.data.records.files import UTF_8
from cings.data.source import DataSource
from cings.errors import CingsError
from cings.evaluation.rescoring import TASKS, SavedAnswers
from cings.judge.options import JudgeOptions
from cings.reports.position_plot import position_plot
from cings.runs.folder import RunFolder
from cings.runtime.storage import write_text
from cings.scoring.options import ScoringOptions
from cings.scoring.scorer import Scorer
from cings_cli.parser import Parser, mapping, path


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    options = _parser(command, description).parse_args(arguments)
    if options.plot and options.task != "capmas":
        raise CingsError("--plot is for --task capmas.")
    if options.name and not options.out:
        raise CingsError("--name names the result in a run folder, so it needs --out.")
    reading = {name: options[name] for name in ("subset", "split", "encoding")}
    references = options.references and DataSource(options.references, takes_images=True, **reading)
    answers = SavedAnswers(
        options.task,
        options.predictions,
        references or None,
        options.images,
        options.name,
        mapping(options, "columns"),
        options.encoding,
    )
    chosen = {one.name: options.get(one.name) for one in fields(ScoringOptions)}
    scoring = ScoringOptions(**chosen | {"faithfulness": options.task == "faithfulness"})
    if options.task == "d_f1" or (scoring.faithfulness and scoring.checker != "judge"):
        from cings_cli.process import prepare_process  # The other tasks need no torch.

        prepare_process()
    scorer = Scorer(scoring, JudgeOptions(**options.judge))
    scores = answers.score(scorer, options.out and RunFolder(options.out))
    if options.plot and (plot := position_plot({options.predictions.stem: scores})):
        write_text(options.plot, plot)
    print(json.dumps(scores))


def _parser(command: str, description: str) -> Parser:
    parser = Parser.of(command, description, "--task TASK --predictions PATH [options]")
    add = parser.add_argument
    add("--task", choices=TASKS, default="accuracy", help="The rules.")
    meaning = "The answers: a file or, for images, also a folder."
    add("--predictions", type=path, required=True, help=meaning)
    add("--references", help="The dataset, for answers that lack their gold. It is joined by id.")
    add("--subset", help="The references' configuration, for a Hub dataset.")
    add("--split", help="The references' split, for a Hub dataset.")
    add("--images", type=path, help="CapMAS's images. By default they are beside the references.")
    add("--out", type=path, help="A run folder to keep the result in, for `compare`.")
    add("--name", "--data.name", help="The dataset's name there. By default the task's.")
    meaning = "Your names for the answers' columns, as in {prediction: reply, answer: gold}."
    parser.add_mapping("--columns", "--data.columns", of=str, help=meaning)
    add("--encoding", "--data.encoding", default=UTF_8, help="Of files that are not UTF-8.")
    meaning = "How answers are matched. strict respects Unicode, whole words and numbers."
    add("--rule", "--scoring.rule", type=MatchRule, default="squad", help=meaning)
    add("--plot", type=path, help="For capmas, an .svg file of accuracy by position.")
    for name, meaning in (
        ("reader", "D-F1's SQuAD 2.0 model."),
        ("spacy_model", "AMBER's word vectors."),
        ("checker", "For faithfulness: an entailment model, or judge."),
    ):
        add(f"--{name}", f"--scoring.{name}", default=getattr(ScoringOptions, name), help=meaning)
    meaning = "Your own, for plain questions, as in [mine.py:is_brief]."
    add("--metrics", "--scoring.metrics", type=list[str], default=[], help=meaning)
    meaning = "Phrases that make an answer a refusal, beside the usual English ones."
    add("--refusals", "--scoring.refusals", type=list[str], default=[], help=meaning)
    parser.add_class_arguments(JudgeOptions, "judge")
    return parser
