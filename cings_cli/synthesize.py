"""`synthesize`: generated datasets."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from cings.errors import CingsError
from cings.storage import json_line, write_bytes
from cings.synthesis.invented_facts import invented_facts
from cings.synthesis.shapes import shapes


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    options = _parser(command, description).parse_args(arguments)
    if options.kind == "facts":
        datasets = invented_facts(options.train_rows, options.test_rows, options.seed)
        files = {
            f"{name}.jsonl": "".join(map(json_line, rows)).encode()
            for name, rows in datasets.items()
        }
        written = [f"{name}.jsonl: {len(rows):,} rows" for name, rows in datasets.items()]
    else:
        files = shapes(options.train_pictures, options.test_pictures, options.seed)
        written = [name for name in files if name.endswith(".json")]
        written.append(f"images: {len(files) - len(written):,} pictures")

    for name, content in files.items():
        path = options.out / name
        if not options.overwrite and path.exists() and path.read_bytes() != content:
            raise CingsError(f"{path} holds other rows. Choose another --out, or --overwrite.")
    for name, content in files.items():
        write_bytes(options.out / name, content)
    for line in written:
        print(options.out / line)


def _parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"cings {command}", description=description)
    kinds = parser.add_subparsers(dest="kind", required=True)
    facts = kinds.add_parser("facts", help="Questions about invented facts; needs no model.")
    facts.add_argument("--train_rows", type=int, default=400)
    facts.add_argument("--test_rows", type=int, default=100)
    pictures = kinds.add_parser("shapes", help="Pictures of coloured shapes; needs no model.")
    pictures.add_argument("--train_pictures", type=int, default=480)
    pictures.add_argument("--test_pictures", type=int, default=96)
    for kind in (facts, pictures):
        kind.add_argument("--out", type=Path, required=True, help="The folder for the files.")
        kind.add_argument("--seed", type=int, default=0)
        kind.add_argument("--overwrite", action="store_true", help="Replace files that differ.")
    return parser
