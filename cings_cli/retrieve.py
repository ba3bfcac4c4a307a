"""`retrieve`: index a corpus, and add each question's best passages to its row."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cings.data.benchmarks import OPEN_DOMAIN, kilt_options
from cings.data.folder import DEFAULT_FOLDER, DataFolder
from cings.data.selection import Selection
from cings.errors import CingsError, require_at_least
from cings.retrieval import retriever
from cings.retrieval.index import Ranker
from cings.retrieval.lexical import BM25, LexicalRanker
from cings.runtime.storage import default_cache_folder
from cings_cli.options import Documents, Loading, Reading

if TYPE_CHECKING:
    from cings.models.reranker import Reranker


def retrieve(
    *,
    index: Path,
    questions: str | None = None,
    out: Path | None = None,
    top_k: int = 20,
    overwrite: bool = False,
    encoder: str | None = None,
    reranker: str | None = None,
    query_prefix: str | None = None,
    passage_prefix: str | None = None,
    shard_size: int = 100_000,
    batch_size: int = 32,
    benchmarks: Annotated[str | None, {"nargs": "?", "const": ",".join(OPEN_DOMAIN)}] = None,
    folder: Path = Path(DEFAULT_FOLDER),
    trivia_questions: str | None = None,
    knowledge_source: str | None = None,
    documents: Documents,
    reading: Reading,
    loading: Loading,
) -> None:
    """
    Args:
        index: Its folder. An unfinished one is continued.
        questions: A file, dataset folder or Hub id, as --data.path takes.
        out: The .jsonl file for --questions.
        top_k: Passages for each question.
        overwrite: Replace the rows of an earlier run.
        encoder: A model, or bm25. By default the index's own, or else Contriever.
        reranker: A cross-encoder that reorders what was found, which is at least 20 passages.
        query_prefix: Text before each question, as 'query: ' for E5.
        passage_prefix: Text before each passage, as 'passage: ' for E5.
        shard_size: Passages in memory at once.
        batch_size: Texts to encode at once.
        benchmarks: Names with commas, by default KILT's five. Rows go to FOLDER/retrieved.
        folder: As --data.folder.
        trivia_questions: As --data.trivia_questions.
        knowledge_source: KILT's Wikipedia, to keep each row's gold passage too.
    """
    if bool(questions) != bool(out):
        raise CingsError("--questions and --out go together.")
    if questions and benchmarks:
        raise CingsError("--benchmarks is not allowed with --questions.")
    for name, count in {"top_k": top_k, "shard_size": shard_size, "batch_size": batch_size}.items():
        require_at_least(1, f"--{name}", count)
    request = retriever.IndexRequest(index, documents.open(reading.encoding), shard_size)
    settings = request.settings(
        encoder=encoder, query_prefix=query_prefix, passage_prefix=passage_prefix
    )
    is_lexical = settings.encoder.lower() == BM25
    if is_lexical and (settings.query_prefix or settings.passage_prefix):
        raise CingsError("BM25 takes no prefixes.")
    datasets = {}
    if questions or benchmarks:
        data_folder = DataFolder(folder)
        kilt = kilt_options(data_folder, default_cache_folder(), knowledge_source, trivia_questions)
        kilt |= {} if knowledge_source else {"knowledge": None}
        source = reading.source(questions or "").with_options(**kilt)
        selection = Selection.of(source, benchmarks, data_folder, {})
        datasets = retriever.questions_by_file(selection, out, overwrite)
    ranker = LexicalRanker() if is_lexical else _dense(settings.encoder, batch_size, loading)
    second = _reranker(reranker, loading) if reranker else None
    built = request.built(settings, ranker)
    if scores := retriever.retrieve(built, ranker, datasets, top_k, second):
        print(json.dumps(scores, indent=2))


def _reranker(name: str, loading: Loading) -> "Reranker":
    from cings.models.repository import Repository
    from cings.models.reranker import Reranker
    from cings.runtime.devices import open_device
    from cings_cli.process import prepare_process

    prepare_process()
    source = Repository(name, loading.trust_remote_code, loading.allow_pickle)
    return Reranker(source, open_device(loading.device))


def _dense(encoder: str, batch_size: int, loading: Loading) -> Ranker:
    from cings.models.repository import Repository  # BM25 needs no torch.
    from cings.retrieval.dense import DenseRanker, Embedder, import_faiss
    from cings.runtime.devices import open_device
    from cings_cli.process import prepare_process

    prepare_process()
    import_faiss()
    source = Repository(encoder, loading.trust_remote_code, loading.allow_pickle)
    return DenseRanker(Embedder(source, open_device(loading.device), batch_size))
