"""`synthesize`: generated datasets."""

import logging
from collections.abc import Sequence

from jsonargparse import Namespace

from cings.data.native_rows import write_row_files
from cings.runtime.storage import write_files
from cings.synthesis.invented_facts import invented_facts
from cings.synthesis.photographs import PhotographSets
from cings.synthesis.scenes import scenes
from cings.synthesis.shapes import shapes
from cings_cli.dispatch import choose
from cings_cli.parser import Parser, path

logger = logging.getLogger("cings")

_DERIVED = {
    "questions": "Questions with checked answers, which a model writes about your documents.",
    "rag": "Your rows among distractors, without their passage, and swapped; needs no model.",
    "pairs": "Preference pairs that favour the context, for DPO.",
    "swap": "Your rows, each with another answer swapped into its passage; needs no model.",
    "counterfactual": "Your rows, each with a false answer and passage that a model writes.",
    "new": "Questions on ALCUNA's invented organisms, with paragraphs that a model writes.",
}
_KINDS = {
    "facts": "Questions about invented facts; needs no model.",
    "shapes": "Images of coloured shapes; needs no model.",
    "scenes": "Images of several objects, with POPE's questions.",
    "photographs": "Rows for a VLM, from your captions and labels.",
    **_DERIVED,
}


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    kind = choose(f"cings {command}", description, "KIND", _KINDS, arguments)
    if kind in _DERIVED:
        from cings_cli.derive import derive  # which needs the readers

        derive(kind, _DERIVED[kind], arguments[1:])
        return
    options = _parser(kind).parse_args(arguments[1:])
    if kind == "facts":
        lines = _facts(options)
    else:
        lines = _photographs(options) if kind == "photographs" else _drawings(kind, options)
    for line in lines:
        print(options.out / line)


def _facts(options: Namespace) -> list[str]:
    datasets = invented_facts(options.train_rows, options.test_rows, options.seed)
    files = {f"{name}.jsonl": rows for name, rows in datasets.items()}
    write_row_files(options.out, files, options.overwrite)
    return [f"{name}: {len(rows):,} rows" for name, rows in files.items()]


def _drawings(kind: str, options: Namespace) -> list[str]:
    draw = shapes if kind == "shapes" else scenes
    files = draw(options.train_images, options.test_images, options.seed)
    others = r"images/(train|test)-\d+\.png|test\.json|scenes_pope_\w+\.json"
    write_files(options.out, files, options.overwrite, others)
    names = [name for name in files if name.endswith(".json")]
    return [*names, f"images: {len(files) - len(names):,} images"]


def _photographs(options: Namespace) -> list[str]:
    counts = options.validation_images, options.test_images
    sets = PhotographSets.read(options.data, *counts, options.seed)
    files = sets.files(options.seed)
    others = r"(validation|test)/(captions\.json|paired\.jsonl|pope/photographs_pope_\w+\.json)"
    write_files(options.out, files, options.overwrite, others)
    logger.info(
        "%s photographs to train on, %s for validation and %s for testing. "
        "Use the rows with --data.images %s.",
        *(f"{len(part):,}" for part in (sets.train, sets.validation, sets.test)),
        sets.folder,
    )
    return list(files)


def _parser(kind: str) -> Parser:
    parser = Parser.of(f"synthesize {kind}", _KINDS[kind], "--out DIR [options]")
    add = parser.add_argument
    parser.add_output()
    add("--seed", type=int, default=0, help="The same seed gives the same files.")
    if kind == "facts":
        add("--train_rows", type=int, default=400, help="Rows to train on.")
        add("--test_rows", type=int, default=100, help="Rows in each test file.")
        return parser
    counts, meaning = {"train": 480, "test": 96}, "Images to draw."
    if kind == "photographs":
        meaning = "Files with the column `image`, and `captions` or `objects` or both."
        add("--data", type=path, nargs="+", required=True, help=meaning)
        counts, meaning = {"validation": 50, "test": 100}, "Photographs of each file to hold out."
    for part, count in counts.items():
        add(f"--{part}_images", f"--{part}_pictures", type=int, default=count, help=meaning)
    return parser
