"""`split`: rows for training, validation and testing that share no passage."""

from dataclasses import replace

from cings.data import holdout
from cings.data.native_rows import native_row, write_row_files
from cings.data.source import EVALUATION_SPLITS, TRAINING_SPLITS
from cings.errors import counted_rows, require_at_least
from cings_cli.options import Output, Reading
from cings_cli.parser import path


def split(
    *,
    data: str,
    test: float = 0.2,
    validation: float = 0,
    train: float | None = None,
    output: Output,
    reading: Reading,
) -> None:
    """
    Args:
        data: A file, folder or Hub id.
        test: The rows to test on or, below 1, their share.
        validation: The same, for choosing settings.
        train: The same, for training. By default all the rest.
    """
    sizes, out = {"test": test, "validation": validation, "train": train}, output.out
    for name, size in sizes.items():
        require_at_least(0, f"--{name}", size)
    source = replace(reading.source(data), keeps_retrieved=True, keeps_own_fields=True)
    examples = source.read_all((*TRAINING_SPLITS, *EVALUATION_SPLITS))
    parts = holdout.split(examples, sizes).items()
    files = {f"{name}.jsonl": list(map(native_row, rows)) for name, rows in parts}
    others = (name for name in sizes if (out / f"{name}.jsonl").resolve() != path(data).resolve())
    write_row_files(out, files, output.overwrite, rf"({'|'.join(others)})\.jsonl")
    for name, rows in files.items():
        print(f"{out / name}: {counted_rows(len(rows))}")
    if unused := len(examples) - sum(map(len, files.values())):
        print(f"{unused:,} rows are in no file.")
