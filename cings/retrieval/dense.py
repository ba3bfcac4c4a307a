"""Exact search by inner product, with a FAISS index for each shard, one in memory at a time."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cings.errors import CingsError
from cings.retrieval.embedder import Embedder
from cings.retrieval.index import Index, Ranker, Ranking
from cings.runtime.storage import remove_drafts, replacing

logger = logging.getLogger("cings")


def import_faiss() -> Any:
    try:
        import faiss
    except ModuleNotFoundError as error:
        advice = "from the `retrieval` extra: pip install faiss-cpu. --encoder bm25 does not."
        raise CingsError(f"Dense retrieval needs FAISS, {advice}") from error
    return faiss


class DenseRanker(Ranker):
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self.encoder, self.weights = embedder.source.location, embedder.source.fingerprint

    def build(self, index: Index) -> None:
        """Processes that do this at once share the shards out, and each ends with all done."""
        (index.folder / "vectors").mkdir(exist_ok=True)
        for waits in (False, True):
            for shard in range(len(index.shard_sizes)):
                target = _vectors(index, shard)
                if not target.exists():
                    with suppress(Timeout), FileLock(target.with_suffix(".lock"), blocking=waits):
                        self._encode_shard(index, shard)
        self._report_cut("passages")

    def rank(self, index: Index, questions: Sequence[str], top_k: int) -> list[Ranking]:
        prefixed = [index.settings.query_prefix + question for question in questions]
        queries = self._embedder(prefixed, are_queries=True)
        self._report_cut("questions")
        heap, start = import_faiss().ResultHeap(len(queries), top_k, keep_max=True), 0
        for shard, size in enumerate(index.shard_sizes):
            scores, rows = _load(_vectors(index, shard)).search(queries, min(top_k, size))
            heap.add_result(scores, rows + start)
            start += size
        heap.finalize()
        best = zip(heap.I.tolist(), heap.D.tolist(), strict=True)
        return [list(zip(numbers, scores, strict=True)) for numbers, scores in best]

    def _encode_shard(self, index: Index, shard: int) -> None:
        faiss, target, prefix = (
            import_faiss(),
            _vectors(index, shard),
            index.settings.passage_prefix,
        )
        if target.exists():
            return
        remove_drafts(target.parent, of=target.name)
        vectors = self._embedder([f"{prefix}{one.passage}" for one in index.shard(shard)])
        flat = faiss.IndexFlatIP(vectors.shape[1])
        flat.add(vectors)
        with replacing(target) as draft:
            draft.write_bytes(faiss.serialize_index(flat).data)
        logger.info("Shard %d of %d is encoded.", shard + 1, len(index.shard_sizes))

    def _report_cut(self, texts: str) -> None:
        if count := self._embedder.cut:
            logger.warning("%d %s were cut to %d tokens.", count, texts, self._embedder.max_tokens)
        self._embedder.cut = 0


def _load(path: Path) -> Any:
    try:
        return import_faiss().read_index(str(path))
    except RuntimeError as error:
        raise CingsError(f"{path} is damaged. Delete it, and it is encoded again.") from error


def _vectors(index: Index, shard: int) -> Path:
    return index.folder / "vectors" / f"{shard:05}.faiss"
