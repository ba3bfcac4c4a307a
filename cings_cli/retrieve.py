"""`retrieve`: index a corpus, and add each question's best passages to its row."""

import json
from collections.abc import Sequence
from dataclasses import fields

from jsonargparse import Namespace

from cings.data.benchmarks import OPEN_DOMAIN, kilt_options
from cings.data.folder import DEFAULT_FOLDER, DataFolder
from cings.data.selection import Selection
from cings.errors import require_at_least
from cings.retrieval.index import EmbedderSettings, Ranker
from cings.retrieval.lexical import BM25, LexicalRanker
from cings.retrieval.retriever import IndexRequest, questions_by_file, retrieve
from cings.runtime.locations import default_cache_folder
from cings_cli.corpus_options import add_corpus_options, corpus
from cings_cli.data_options import add_reading_options, data_source
from cings_cli.parser import Parser, path


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    parser = _parser(command, description)
    options = parser.parse_args(arguments)
    if bool(options.questions) != bool(options.out):
        parser.error("--questions and --out go together.")
    for name in ("top_k", "shard_size", "batch_size", "limit"):
        require_at_least(1, f"--{name}", options[name])
    request = IndexRequest(options.index, corpus(options), options.shard_size)
    settings = request.settings(**{one.name: options[one.name] for one in fields(EmbedderSettings)})
    is_lexical = settings.encoder.lower() == BM25
    if is_lexical and (settings.query_prefix or settings.passage_prefix):
        parser.error("BM25 takes no prefixes.")
    datasets = {}
    if options.questions or options.benchmarks:
        datasets = questions_by_file(_selection(options), options.out, options.overwrite)
    ranker = LexicalRanker() if is_lexical else _dense_ranker(settings.encoder, options)
    if scores := retrieve(request.built(settings, ranker), ranker, datasets, options.top_k):
        print(json.dumps(scores, indent=2))


def _dense_ranker(encoder: str, options: Namespace) -> Ranker:
    from cings.models.repository import Repository  # BM25 needs no torch.
    from cings.retrieval.dense import DenseRanker, import_faiss
    from cings.retrieval.embedder import Embedder
    from cings.runtime.devices import open_device
    from cings_cli.process import prepare_process

    prepare_process()
    import_faiss()
    source = Repository(encoder, options.trust_remote_code, options.allow_pickle)
    return DenseRanker(Embedder(source, open_device(options.device), options.batch_size))


def _selection(options: Namespace) -> Selection:
    folder, knowledge = DataFolder(options.folder), options.knowledge_source
    kilt = kilt_options(folder, default_cache_folder(), knowledge, options.trivia_questions)
    source = data_source(options, options.questions or "")
    source = source.with_options(**kilt | ({} if knowledge else {"knowledge": None}))
    return Selection.of(source, options.benchmarks, folder, {})


def _parser(command: str, description: str) -> Parser:
    parser = Parser.of(command, description, "--index DIR [--corpus PATH] [--questions PATH ...]")
    add = parser.add_argument
    add("--index", type=path, required=True, help="Its folder. An unfinished one is continued.")
    add_corpus_options(parser, "The passages to index.")
    meaning = f"A model, or {BM25}. By default the index's own, or else {EmbedderSettings.encoder}."
    add("--encoder", help=meaning)
    add("--query_prefix", help="Text before each question, as 'query: ' for E5.")
    add("--passage_prefix", help="Text before each passage, as 'passage: ' for E5.")
    add("--shard_size", type=int, default=100_000, help="Passages in memory at once.")
    add("--batch_size", type=int, default=32, help="Texts to encode at once.")

    either = parser.add_mutually_exclusive_group().add_argument
    either("--questions", help="A file, dataset folder or Hub id, as --data.path takes.")
    meaning = "Names with commas, by default KILT's five. Rows go to FOLDER/retrieved."
    either("--benchmarks", nargs="?", const=",".join(OPEN_DOMAIN), help=meaning)
    add("--out", type=path, help="The .jsonl file for --questions.")
    add("--top_k", type=int, default=20, help="Passages for each question.")
    parser.add_switch("--overwrite", help="Replace the rows of an earlier run.")
    add_reading_options(parser)
    add("--folder", type=path, default=DEFAULT_FOLDER, help="As --data.folder.")
    add("--trivia_questions", help="As --data.trivia_questions.")
    add("--knowledge_source", help="KILT's Wikipedia, to keep each row's gold passage too.")
    parser.add_device()
    parser.add_trust()
    return parser
