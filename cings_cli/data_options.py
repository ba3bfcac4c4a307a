"""The options of every command that reads rows without a config."""

from jsonargparse import Namespace

from cings.data.readers.selfrag import SelfRagFilter
from cings.data.source import DataSource
from cings_cli.parser import Parser, mapping

_MEANING = "As in a config."


def add_reading_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--format", "--data.format", default="auto", help=_MEANING)
    add("--subset", "--data.subset", type=str | None, help=_MEANING)
    add("--split", "--data.split", type=str | None, help=_MEANING)
    add("--limit", "--data.limit", type=int | None, help=_MEANING)
    parser.add_mapping("--columns", "--data.columns", of=str, help=_MEANING)


def add_data_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--data", "--data.path", required=True, help="A file, folder or Hub id.")
    add_reading_options(parser)
    names = "--selfrag_filter", "--data.selfrag_filter"
    add(*names, type=SelfRagFilter, default="relevant", help=_MEANING)


def data_source(options: Namespace, path: str) -> DataSource:
    columns = mapping(options, "columns")
    source = DataSource(path, options.format, options.subset, options.split, columns, options.limit)
    return source.with_options(selfrag_filter=options.get("selfrag_filter", "relevant"))
