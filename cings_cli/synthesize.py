"""The kinds of `synthesize` that draw or invent their rows, or take photographs."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from cings.data.native_rows import write_row_files
from cings.runtime.storage import write_files
from cings.synthesis.drawings import scenes as draw_scenes
from cings.synthesis.drawings import shapes as draw_shapes
from cings.synthesis.invented_facts import invented_facts
from cings.synthesis.photographs import PhotographSets
from cings_cli.options import Output
from cings_cli.parser import path

logger = logging.getLogger("cings")


def facts(*, train_rows: int = 400, test_rows: int = 100, seed: int = 0, output: Output) -> None:
    """
    Args:
        train_rows: Rows to train on.
        test_rows: Rows in each test file.
        seed: The same seed gives the same files.
    """
    datasets = invented_facts(train_rows, test_rows, seed)
    files = {f"{name}.jsonl": rows for name, rows in datasets.items()}
    write_row_files(output.out, files, output.overwrite)
    for name, rows in files.items():
        print(f"{output.out / name}: {len(rows):,} rows")


def _drawing(draw: Callable[[int, int, int], Mapping[str, bytes]]) -> Callable[..., None]:
    def command(
        *, train_images: int = 480, test_images: int = 96, seed: int = 0, output: Output
    ) -> None:
        """
        Args:
            train_images: Images to train on.
            test_images: Images to test on.
            seed: The same seed gives the same files.
        """
        files = draw(train_images, test_images, seed)
        others = r"images/(train|test)-\d+\.png|test\.json|scenes_pope_\w+\.json"
        write_files(output.out, files, output.overwrite, others)
        names = [name for name in files if name.endswith(".json")]
        _print_paths(output.out, [*names, f"images: {len(files) - len(names):,} images"])

    return command


shapes, scenes = _drawing(draw_shapes), _drawing(draw_scenes)


def photographs(
    *,
    data: Sequence[str],
    validation_images: int = 50,
    test_images: int = 100,
    seed: int = 0,
    output: Output,
) -> None:
    """
    Args:
        data: Files with the column `image`, and `captions` or `objects` or both.
        validation_images: Photographs of each file to hold out for validation.
        test_images: The same, for testing.
        seed: The same seed gives the same files.
    """
    sets = PhotographSets.read(list(map(path, data)), validation_images, test_images, seed)
    files = sets.files(seed)
    others = (
        r"(validation|test)/((captions|pope/photographs_pope_\w+)\.json|(paired|objects)\.jsonl)"
    )
    write_files(output.out, files, output.overwrite, others)
    logger.info(
        "%s photographs to train on, %s for validation and %s for testing. "
        "Use the rows with --data.images %s.",
        *(f"{len(part):,}" for part in (sets.train, sets.validation, sets.test)),
        sets.folder,
    )
    _print_paths(output.out, list(files))


def _print_paths(folder: Path, names: Sequence[str]) -> None:
    print(*(folder / name for name in names), sep="\n")
