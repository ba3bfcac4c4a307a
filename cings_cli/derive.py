"""`synthesize counterfactual`, `new` and `swap`: datasets that are made from other rows."""

import json
import logging
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from jsonargparse import ArgumentParser

from cings.data.native_rows import native_row
from cings.data.source import EVALUATION_SPLITS, TRAINING_SPLITS
from cings.errors import CingsError, require_at_least
from cings.judge.client import Judge
from cings.judge.options import JudgeOptions
from cings.runtime.storage import json_line, write_files, write_json
from cings.synthesis.alcuna import read_alcuna
from cings.synthesis.counterfactual import counterfactuals
from cings.synthesis.new_knowledge import new_knowledge
from cings.synthesis.outcome import Outcome
from cings.synthesis.swap import swap_answers
from cings_cli.data_options import add_data_options, add_output_options, read_examples

logger = logging.getLogger("cings")

_FORMAT_VERSION = 1


def derive(kind: str, description: str, arguments: Sequence[str]) -> None:
    options = _parser(kind, description).parse_args(list(arguments))
    require_at_least(1, "--limit", options.limit)
    writer = None if kind == "swap" else _writer(JudgeOptions(**options.judge))
    out = Path(options.out).expanduser()
    if out.is_file():
        raise CingsError(f"--out is a folder, and {out} is a file.")
    outcome = _make(kind, options, writer)
    report = outcome.report()
    if writer:
        usage = {"model": writer.options.model, **writer.take_usage()}
        if writer.options.dry_run:
            print(json.dumps(usage))
            return
        report |= {"generator": usage, "tokens": dict(writer.tokens)}
    print(json.dumps(report, indent=2))
    if not outcome.made:
        raise CingsError("No row passed, so nothing was written.")

    mark = {"model_made": bool(writer), "made_by": writer.options.model if writer else "swap"}
    files = {f"{kind}.jsonl": [native_row(row) | mark for row in outcome.made]}
    if options.get("keep_originals"):
        files["original.jsonl"] = list(map(native_row, outcome.sources))
    contents = {name: "".join(map(json_line, rows)).encode() for name, rows in files.items()}
    write_files(out, contents, options.overwrite)
    if "original.jsonl" not in files and (out / "original.jsonl").exists():
        logger.warning("%s is of an earlier run, not of these rows.", out / "original.jsonl")
    write_json(out / f"{kind}-report.json", {"format_version": _FORMAT_VERSION, **report})
    logger.info("%s rows are in %s.", f"{len(outcome.made):,}", out / f"{kind}.jsonl")


def _writer(options: JudgeOptions) -> Judge:
    if not options.is_wanted:
        raise CingsError("Name the model that writes the rows with --judge.model.")
    return Judge(options)


def _make(kind: str, options: Any, writer: Judge | None) -> Outcome:
    if not writer:
        return swap_answers(
            read_examples(options, (*EVALUATION_SPLITS, *TRAINING_SPLITS)), options.seed
        )
    if kind == "counterfactual":
        return counterfactuals(read_examples(options, TRAINING_SPLITS), writer)
    require_at_least(1, "--max_facts", options.max_facts)
    entities = list(islice(read_alcuna(Path(options.data).expanduser()), options.limit))
    return new_knowledge(entities, writer, options.max_facts)


def _parser(kind: str, description: str) -> ArgumentParser:
    parser = ArgumentParser(
        prog=f"cings synthesize {kind}",
        description=description,
        usage="%(prog)s --data PATH --out DIR [options]",
    )
    add = parser.add_argument
    add_output_options(parser)
    if kind == "new":
        add("--data", "--data.path", required=True, help="ALCUNA's folder.")
        add("--limit", type=int | None, help="Use only the first entities.")
        add("--max_facts", type=int, default=40, help="The most sentences for one paragraph.")
    else:
        add_data_options(parser)
        add("--keep_originals", action="store_true", help="Also write the rows whose twin passed.")
    if kind == "swap":
        add("--seed", type=int, default=0, help="It decides which answers are swapped in.")
    else:
        parser.add_class_arguments(JudgeOptions, "judge")
    return parser
