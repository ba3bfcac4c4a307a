"""`split`: rows for training, validation and testing that share no passage."""

from collections.abc import Sequence
from pathlib import Path

from jsonargparse import ArgumentParser

from cings.data.holdout import split
from cings.data.native_rows import native_row
from cings.data.source import EVALUATION_SPLITS, TRAINING_SPLITS
from cings.errors import require_at_least
from cings.runtime.storage import json_line, write_files
from cings_cli.data_options import add_data_options, add_output_options, read_examples


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    options = _parser(command, description).parse_args(list(arguments))
    sizes = {name: options[name] for name in ("test", "validation", "train")}
    for name, size in sizes.items():
        require_at_least(0, f"--{name}", size)
    examples = read_examples(options, (*TRAINING_SPLITS, *EVALUATION_SPLITS))
    parts = {f"{name}.jsonl": rows for name, rows in split(examples, sizes).items()}
    files = {
        name: "".join(json_line(native_row(row)) for row in rows).encode()
        for name, rows in parts.items()
    }
    out = Path(options.out).expanduser()
    write_files(out, files, options.overwrite)
    for name, rows in parts.items():
        print(f"{out / name}: {len(rows):,} rows")
    if unused := len(examples) - sum(map(len, parts.values())):
        print(f"{unused:,} rows are in no file.")


def _parser(command: str, description: str) -> ArgumentParser:
    parser = ArgumentParser(
        prog=f"cings {command}",
        description=description,
        usage="%(prog)s --data PATH --out DIR [options]",
    )
    add_data_options(parser)
    add_output_options(parser)
    add = parser.add_argument
    add("--test", type=float, default=0.2, help="The rows to test on or, below 1, their share.")
    add("--validation", type=float, default=0, help="The same, for choosing settings.")
    add("--train", type=float | None, help="The same, for training. By default all the rest.")
    return parser
