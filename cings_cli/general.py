"""`general`: the paper's eight tasks of general ability, into the run's `metrics.json`."""

import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from cings.evaluation.general import GeneralTasks
from cings.models.source import ModelSource
from cings.runs.folder import RunFolder, run_of
from cings.runtime.devices import open_device
from cings.scoring.harness import PAPER_TASKS
from cings_cli.parser import Parser, path
from cings_cli.process import prepare_process


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    options = _parser(command, description).parse_args(arguments)
    names = options.tasks.split(",")
    tasks = GeneralTasks(
        names, options.include_path, options.limit, options.shots, options.batch_size
    )
    if options.print_config:
        print(json.dumps(options.as_dict(), indent=2, default=str))
        return
    prepare_process()
    source = ModelSource(options.model, options.trust_remote_code, options.allow_pickle)
    device = open_device(options.device)
    folder = RunFolder(options.out or run_of(path(source.name)))
    with redirect_stdout(sys.stderr), folder.owned([folder.general]):
        scores = tasks.measure(source, device, options.precision, folder, options.overwrite)
    print(json.dumps(scores, indent=2))


def _parser(command: str, description: str) -> Parser:
    parser = Parser.of(command, description, "--model MODEL [options]")
    parser.add_model(help="An export, an adapter, a model folder or a Hub id.")
    add = parser.add_argument
    meaning = "Names with commas, each perhaps NAME:METRIC."
    add("--tasks", default=",".join(PAPER_TASKS), help=meaning)
    add("--include_path", type=path, help="A folder of your own tasks, in the harness's YAML.")
    add("--limit", type=int | None, help="Use only each task's first rows.")
    add("--shots", type=int | None, help="Examples in each prompt. By default the task's own.")
    add("--batch_size", type=int, default=8, help="The most rows to score at once.")
    add("--out", type=path, help="The run folder. By default the export's own.")
    parser.add_switch("--overwrite", help="Measure again what the run folder has.")
    add("--print_config", action="store_true", help="Show the options, and run nothing.")
    parser.add_device()
    parser.add_precision()
    return parser
