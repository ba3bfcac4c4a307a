"""`synthesize`: generated datasets."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from cings.errors import CingsError
from cings.storage import json_line, write_text
from cings.synthesis.invented_facts import invented_facts


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(f"cings {command}", description=description)
    kinds = parser.add_subparsers(dest="kind", required=True)
    facts = kinds.add_parser("facts", help="Questions about invented facts; needs no model.")
    facts.add_argument("--out", type=Path, required=True, help="The folder for three files.")
    facts.add_argument("--train_rows", type=int, default=400)
    facts.add_argument("--test_rows", type=int, default=100)
    facts.add_argument("--seed", type=int, default=0)
    facts.add_argument("--overwrite", action="store_true", help="Replace files that differ.")
    options = parser.parse_args(arguments)

    datasets = invented_facts(options.train_rows, options.test_rows, options.seed)
    files = {
        options.out / f"{name}.jsonl": "".join(map(json_line, rows))
        for name, rows in datasets.items()
    }
    for path, text in files.items():
        if not options.overwrite and path.exists() and path.read_bytes() != text.encode():
            raise CingsError(f"{path} holds other rows. Choose another --out, or --overwrite.")
    for path, text in files.items():
        write_text(path, text)
        print(f"{path}: {len(text.splitlines()):,} rows")
