"""`synthesize counterfactual`, `new` and `swap`: datasets that are made from other rows."""

import json
from collections.abc import Sequence
from itertools import islice

from jsonargparse import Namespace

from cings.data.source import EVALUATION_SPLITS, TRAINING_SPLITS
from cings.errors import CingsError, require_at_least
from cings.judge.client import Judge
from cings.judge.options import JudgeOptions
from cings.synthesis.alcuna import read_alcuna
from cings.synthesis.counterfactual import counterfactuals
from cings.synthesis.derived import DerivedFiles
from cings.synthesis.new_knowledge import new_knowledge
from cings.synthesis.outcome import Outcome
from cings.synthesis.swap import swap_answers
from cings_cli.data_options import add_data_options, data_source
from cings_cli.parser import Parser, path


def derive(kind: str, description: str, arguments: Sequence[str]) -> None:
    options = _parser(kind, description).parse_args(arguments)
    require_at_least(1, "--limit", options.limit)
    writer = None if kind == "swap" else _writer(JudgeOptions(**options.judge))
    keeps_originals = options.get("keep_originals", False)
    files = DerivedFiles(kind, options.out, writer, keeps_originals, options.overwrite)
    outcome = _make(kind, options, writer)
    report = files.report(outcome)
    if writer and writer.options.dry_run:
        print(json.dumps(report["generator"]))
        return
    print(json.dumps(report, indent=2))
    files.write(outcome, report)


def _writer(options: JudgeOptions) -> Judge:
    if not options.is_wanted:
        raise CingsError("Name the model that writes the rows with --judge.model.")
    return Judge(options)


def _make(kind: str, options: Namespace, writer: Judge | None) -> Outcome:
    if writer and kind == "new":
        require_at_least(1, "--max_facts", options.max_facts)
        entities = list(islice(read_alcuna(options.data), options.limit))
        return new_knowledge(entities, writer, options.max_facts)
    source = data_source(options, options.data)
    if writer:
        return counterfactuals(source.read_all(TRAINING_SPLITS), writer)
    return swap_answers(source.read_all((*EVALUATION_SPLITS, *TRAINING_SPLITS)), options.seed)


def _parser(kind: str, description: str) -> Parser:
    parser = Parser.of(f"synthesize {kind}", description, "--data PATH --out DIR [options]")
    add = parser.add_argument
    parser.add_output()
    if kind == "new":
        add("--data", "--data.path", type=path, required=True, help="ALCUNA's folder.")
        add("--limit", type=int | None, help="Use only the first entities.")
        add("--max_facts", type=int, default=40, help="The most sentences for one paragraph.")
    else:
        add_data_options(parser)
        parser.add_switch("--keep_originals", help="Also write the rows whose twin passed.")
    if kind == "swap":
        add("--seed", type=int, default=0, help="It decides which answers are swapped in.")
    else:
        parser.add_class_arguments(JudgeOptions, "judge")
    return parser
