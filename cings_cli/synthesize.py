"""`synthesize`: generated datasets."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

from cings.runtime.storage import json_line, write_files
from cings.synthesis.invented_facts import invented_facts
from cings.synthesis.photographs import PhotographSets
from cings.synthesis.scenes import scenes
from cings.synthesis.shapes import shapes

logger = logging.getLogger("cings")

DERIVED = {
    "swap": "Your rows, each with another answer swapped into its passage; needs no model.",
    "counterfactual": "Your rows, each with a false answer and passage that a model writes.",
    "new": "Questions on ALCUNA's invented organisms, with paragraphs that a model writes.",
}


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    if arguments and arguments[0] in DERIVED:
        from cings_cli.derive import derive  # which needs the readers, and so torch

        derive(arguments[0], DERIVED[arguments[0]], arguments[1:])
        return
    options = _parser(command, description).parse_args(arguments)
    if options.kind == "facts":
        datasets = invented_facts(options.train_rows, options.test_rows, options.seed)
        files = {
            f"{name}.jsonl": "".join(map(json_line, rows)).encode()
            for name, rows in datasets.items()
        }
        written = [f"{name}.jsonl: {len(rows):,} rows" for name, rows in datasets.items()]
    elif options.kind == "photographs":
        counts = options.validation_pictures, options.test_pictures
        sets = PhotographSets.read(options.data, *counts, options.seed)
        files = sets.files(options.seed)
        written = list(files)
        logger.info(
            "%s photographs to train on, %s for validation and %s for testing. "
            "Use the rows with --data.images %s.",
            *(f"{len(part):,}" for part in (sets.train, sets.validation, sets.test)),
            sets.folder,
        )
    else:
        files = options.draw(options.train_pictures, options.test_pictures, options.seed)
        written = [name for name in files if name.endswith(".json")]
        written.append(f"images: {len(files) - len(written):,} images")

    write_files(options.out, files, options.overwrite)
    for line in written:
        print(options.out / line)


def _parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"cings {command}", description=description)
    kinds = parser.add_subparsers(dest="kind", required=True)
    facts = kinds.add_parser("facts", help="Questions about invented facts; needs no model.")
    facts.add_argument("--train_rows", type=int, default=400)
    facts.add_argument("--test_rows", type=int, default=100)
    single = kinds.add_parser("shapes", help="Images of coloured shapes; needs no model.")
    several = kinds.add_parser("scenes", help="Images of several objects, with POPE's questions.")
    for images, draw in ((single, shapes), (several, scenes)):
        images.add_argument("--train_pictures", type=int, default=480)
        images.add_argument("--test_pictures", type=int, default=96)
        images.set_defaults(draw=draw)
    real = kinds.add_parser("photographs", help="Rows for a VLM, from your captions and labels.")
    real.add_argument(
        "--data",
        type=Path,
        nargs="+",
        required=True,
        help="Files with the column `image`, and `captions` or `objects` or both.",
    )
    for part, count in (("validation", 50), ("test", 100)):
        meaning = f"Photographs of each file to hold out. Default: {count}."
        real.add_argument(f"--{part}_pictures", type=int, default=count, help=meaning)
    for name, meaning in DERIVED.items():
        kinds.add_parser(name, help=meaning)
    for kind in (facts, single, several, real):
        kind.add_argument("--out", type=Path, required=True, help="The folder for the files.")
        kind.add_argument("--seed", type=int, default=0)
        kind.add_argument("--overwrite", action="store_true", help="Replace files that differ.")
    return parser
