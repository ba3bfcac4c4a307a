"""`general`: the paper's eight tasks of general ability, into the run's `metrics.json`."""

import argparse
import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path

from cings.errors import CingsError, require_at_least
from cings.models.source import ModelSource
from cings.runs.folder import RunFolder, run_of
from cings.runs.general_result import GeneralResult
from cings.runtime.devices import open_device
from cings.runtime.precision import frozen_dtype, resolve_precision
from cings.scoring.harness import PAPER_TASKS, Harness
from cings.scoring.scores import Scores, average_of, is_percentage
from cings_cli.model_options import add_device_option, add_model_options, add_precision_option
from cings_cli.process import prepare_process


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    options = _parser(command, description).parse_args(arguments)
    require_at_least(1, "--limit", options.limit)
    require_at_least(1, "--batch_size", options.batch_size)
    require_at_least(0, "--shots", options.shots)
    if options.print_config:
        print(json.dumps(vars(options), indent=2, default=str))
        return
    prepare_process()
    with redirect_stdout(sys.stderr):
        scores = _evaluate(options)
    print(json.dumps(scores, indent=2))


def _evaluate(options: argparse.Namespace) -> dict[str, Scores]:
    device = open_device(options.device)
    dtype = frozen_dtype(resolve_precision(options.precision, device.type))
    source = ModelSource(options.model, options.trust_remote_code, options.allow_pickle)
    if source.takes_images:
        raise CingsError(f"{source.name} is a vision-language model, and these tasks are for text.")
    run = RunFolder(options.out or run_of(Path(options.model).expanduser()))
    harness = Harness(options.include_path)
    tasks = harness.tasks([name.strip() for name in options.tasks.split(",")])
    common = {
        "model": source.fingerprint,
        "dtype": str(dtype),
        "limit": options.limit,
        "shots": options.shots,
    }
    results = {
        task.name: GeneralResult(
            run.general / f"{task.name}.json", common | {"metric": task.metric}
        )
        for task in tasks
    }
    done = {} if options.overwrite else {name: result.saved() for name, result in results.items()}

    model = cache(lambda: harness.model(source, device, dtype, options.batch_size))
    scores = {}
    for task in tasks:
        if not (entry := done.get(task.name)):
            entry, figures = harness.evaluate(model(), task, options.limit, options.shots)
            results[task.name].save(entry, figures)
        scores[f"general/{task.name}"] = entry
        run.set_scores(f"general/{task.name}", entry)
    percentages = {name: entry for name, entry in scores.items() if is_percentage(entry)}
    if len(percentages) > 1:
        scores["general/average"] = average_of(percentages)
        run.set_scores("general/average", scores["general/average"])
    return scores


def _parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"cings {command}", description=description)
    add_model_options(parser, "An export, an adapter, a model folder or a Hub id.")
    add = parser.add_argument
    add(
        "--tasks",
        default=",".join(PAPER_TASKS),
        help="Names with commas, each perhaps NAME:METRIC.",
    )
    add("--include_path", type=Path, help="A folder of your own tasks, in the harness's YAML.")
    add("--limit", type=int, help="Use only each task's first rows.")
    add("--shots", type=int, help="Examples in each prompt. By default the task's own, mostly 0.")
    add("--batch_size", type=int, default=8)
    add("--out", type=Path, help="The run folder. By default the export's own.")
    add("--overwrite", action="store_true", help="Measure again what the run folder has.")
    add("--print_config", action="store_true", help="Show the options, and run nothing.")
    add_device_option(parser)
    add_precision_option(parser)
    return parser
