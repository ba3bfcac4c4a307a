"""The options of every command that reads rows without a config."""

from jsonargparse import Namespace

from cings.data.marked_context import MarkedContext
from cings.data.readers.selfrag import SelfRagFilter
from cings.data.records.files import UTF_8
from cings.data.source import DataSource, Unanswerable
from cings.runtime.locations import default_cache_folder
from cings_cli.parser import Parser, mapping

_MEANING = "As in a config."


def add_reading_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--format", "--data.format", default="auto", help=_MEANING)
    add("--subset", "--data.subset", type=str | None, help=_MEANING)
    add("--split", "--data.split", type=str | None, help=_MEANING)
    add("--limit", "--data.limit", type=int | None, help=_MEANING)
    parser.add_mapping("--columns", "--data.columns", of=str, help=_MEANING)
    add("--encoding", "--data.encoding", default=UTF_8, help=_MEANING)
    add("--context_tags", "--data.context_tags", type=list[str] | str | None, help=_MEANING)
    add("--context_pattern", "--data.context_pattern", help=_MEANING)
    add("--unanswerable", "--data.unanswerable", type=Unanswerable, default="drop", help=_MEANING)


def add_data_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--data", "--data.path", required=True, help="A file, folder or Hub id.")
    add_reading_options(parser)
    names = "--selfrag_filter", "--data.selfrag_filter"
    add(*names, type=SelfRagFilter, default="relevant", help=_MEANING)


def data_source(options: Namespace, path: str) -> DataSource:
    """These commands write rows out again, so images pass through by name."""
    source = DataSource(
        path,
        options.format,
        options.subset,
        options.split,
        mapping(options, "columns"),
        options.limit,
        takes_images=True,
        encoding=options.encoding,
        marked=MarkedContext.of(options.context_tags, options.context_pattern),
        unanswerable=options.unanswerable,
    )
    return source.with_options(
        selfrag_filter=options.get("selfrag_filter", "relevant"),
        embedded=default_cache_folder() / "images",
    )
