"""The options of every command that reads a corpus."""

from jsonargparse import Namespace

from cings.data.records.files import require_encoding
from cings.retrieval.chunking import DEFAULT_CHUNK_TOKENS, Chunking
from cings.retrieval.corpus import Corpus
from cings_cli.parser import Parser, mapping

_KINDS = "A folder of Markdown, text, HTML, PDF or Word files; rows of text; or a QA dataset."


def add_corpus_options(parser: Parser, purpose: str, required: bool = False) -> None:
    add = parser.add_argument
    add("--corpus", required=required, help=f"{purpose} {_KINDS}")
    meaning = "A table's names for id, title and text, as in {text: body}."
    parser.add_mapping("--corpus_columns", of=str, help=meaning)
    meaning = "The most tokens in a passage that is cut from a document."
    add("--chunk_tokens", type=int, default=DEFAULT_CHUNK_TOKENS, help=meaning)
    add(
        "--chunk_tokenizer", help="A model that counts those tokens. By default they are estimated."
    )


def corpus(options: Namespace) -> Corpus | None:
    require_encoding(options.encoding)
    columns, chunks = mapping(options, "corpus_columns"), chunking(options)
    return Corpus(options.corpus, columns, options.encoding, chunks) if options.corpus else None


def chunking(options: Namespace) -> Chunking:
    return Chunking(options.chunk_tokens, options.chunk_tokenizer)
