"""The options of every command that reads rows without a config."""

import logging
from collections.abc import Sequence
from typing import Any

from jsonargparse import ArgumentParser

from cings.data.examples import Example
from cings.data.readers.reader import SelfRagFilter
from cings.data.source import DataSource

logger = logging.getLogger("cings")


def add_data_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", "--data.path", required=True, help="A file, folder or Hub id.")
    for name, kind, default in (
        ("format", str, "auto"),
        ("subset", str | None, None),
        ("split", str | None, None),
        ("columns", dict[str, str], {}),
        ("limit", int | None, None),
        ("selfrag_filter", SelfRagFilter, "relevant"),
    ):
        add(f"--{name}", f"--data.{name}", type=kind, default=default, help="As in a config.")


def add_output_options(parser: ArgumentParser) -> None:
    parser.add_argument("--out", required=True, help="The folder for the files.")
    parser.add_argument("--overwrite", action="store_true", help="Replace files that differ.")


def read_examples(options: Any, splits: Sequence[str]) -> list[Example]:
    names = ("data", "format", "subset", "split", "columns", "limit", "selfrag_filter")
    examples, census = DataSource(*(options[name] for name in names)).read(splits)
    census.keep_all(examples)
    logger.info("%s", census)
    if not census.with_context:
        census.warn_of_missed_column("context")
    return examples
