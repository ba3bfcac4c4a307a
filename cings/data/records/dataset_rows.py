"""Hub datasets, and folders laid out like them, through the `datasets` library."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from cings.data.records.files import ENDINGS, ending_of
from cings.errors import CingsError, first_line
from cings.runtime.storage import readable_size

logger = logging.getLogger("cings")


def dataset_rows(
    name: str,
    subset: str | None,
    splits: Sequence[str],
    required: bool,
    read_text: Callable[[Path], Iterator[tuple[str, object]]],
) -> Iterator[tuple[str, object]]:
    """Rows of the first of `splits` that exists or, unless one is `required`, of the only split.

    A folder's tables and JSON go to `read_text`, since `datasets` makes 007 a 7 and NA a gap.
    """
    try:
        import datasets
    except ModuleNotFoundError as error:
        raise CingsError(f"{name} is no file, and others need `pip install datasets`.") from error

    folder = Path(name).expanduser()
    is_saved = any((folder / marker).is_file() for marker in ("dataset_dict.json", "state.json"))
    try:
        if is_saved:
            loaded = datasets.load_from_disk(str(folder))
        else:
            builder = datasets.load_dataset_builder(
                str(folder) if folder.is_dir() else name, subset
            )
            if not (folder.is_dir() or Path(builder.cache_dir).exists()):
                size = builder.info.download_size
                stated = readable_size(size) if size else "size not stated"
                logger.info("Downloading %s from the Hub: %s.", name, stated)
            if not (folder.is_dir() and (loaded := _text_files(builder))):
                builder.download_and_prepare()
                loaded = builder.as_dataset()
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        cause = first_line(error.__cause__ or error)
        if folder.is_dir():
            raise CingsError(f"{name} cannot be read as a dataset folder: {cause}") from error
        raise CingsError(f"{name} is no file, and the Hub did not serve it: {cause}") from error

    available = loaded if isinstance(loaded, dict) else {"train": loaded}
    only = next(iter(available)) if len(available) == 1 and not required else None
    split = next((split for split in splits if split in available), only)
    if split is None:
        raise CingsError(
            f"{name} has no split {' or '.join(splits)}. "
            f"Choose one of {', '.join(available)} with --data.split."
        )
    rows = available[split]
    if isinstance(rows, list):
        for file in rows:
            yield from read_text(file)
        return
    for column, feature in rows.features.items():
        if isinstance(feature, datasets.Image):  # We decode images ourselves, and only if needed.
            rows = rows.cast_column(column, datasets.Image(decode=False))
        elif isinstance(getattr(feature, "feature", None), datasets.Image):
            rows = rows.cast_column(column, datasets.List(datasets.Image(decode=False)))
    for number, row in enumerate(rows, start=1):
        yield f"{name} ({split}), row {number}", row


def _text_files(builder: Any) -> dict[str, list[Path]]:
    """Each split's files, if all are tables or JSON that we read ourselves."""
    if builder.name not in ("csv", "json"):
        return {}
    splits = {str(split): list(map(Path, one)) for split, one in builder.config.data_files.items()}
    files = (file for split in splits.values() for file in split)
    return splits if all(file.is_file() and ending_of(file) in ENDINGS for file in files) else {}
