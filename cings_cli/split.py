"""`split`: rows for training, validation and testing that share no passage."""

from collections.abc import Sequence
from dataclasses import replace

from cings.data.holdout import split
from cings.data.native_rows import native_row, write_row_files
from cings.data.source import EVALUATION_SPLITS, TRAINING_SPLITS
from cings.errors import require_at_least
from cings_cli.data_options import add_data_options, data_source
from cings_cli.parser import Parser, path


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    parser = Parser.of(command, description, "--data PATH --out DIR [options]")
    add_data_options(parser)
    parser.add_output()
    add = parser.add_argument
    add("--test", type=float, default=0.2, help="The rows to test on or, below 1, their share.")
    add("--validation", type=float, default=0, help="The same, for choosing settings.")
    add("--train", type=float | None, help="The same, for training. By default all the rest.")
    options = parser.parse_args(arguments)
    sizes = {name: options[name] for name in ("test", "validation", "train")}
    for name, size in sizes.items():
        require_at_least(0, f"--{name}", size)

    source = replace(
        data_source(options, options.data), keeps_retrieved=True, keeps_own_fields=True
    )
    examples = source.read_all((*TRAINING_SPLITS, *EVALUATION_SPLITS))
    parts = split(examples, sizes).items()
    files = {f"{name}.jsonl": list(map(native_row, rows)) for name, rows in parts}
    own = path(options.data).resolve()
    others = (name for name in sizes if (options.out / f"{name}.jsonl").resolve() != own)
    write_row_files(options.out, files, options.overwrite, rf"({'|'.join(others)})\.jsonl")
    for name, rows in files.items():
        print(f"{options.out / name}: {len(rows):,} rows")
    if unused := len(examples) - sum(map(len, files.values())):
        print(f"{unused:,} rows are in no file.")
