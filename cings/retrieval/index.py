"""A corpus in shards, each with an exact FAISS index. Only one shard is in memory at a time.

index.json              the format's version, the encoder, the corpus and the shards' sizes
passages/N.parquet      id, title and text; all are written before any is encoded
vectors/N.faiss         appears when its shard is done, so a killed build goes on from there
"""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow
from filelock import FileLock, Timeout
from pyarrow import parquet

from cings.data.examples import Passage
from cings.errors import CingsError, first_line, require_known_version, require_same_settings
from cings.retrieval.embedder import Embedder, EmbedderSettings
from cings.runtime.storage import is_occupied, read_json, remove_drafts, replacing, write_json

logger = logging.getLogger("cings")

_MANIFEST = "index.json"
_FORMAT_VERSION = 1


class Document(NamedTuple):
    id: str
    title: str
    text: str

    @property
    def passage(self) -> Passage:
        return Passage(self.text, self.title, self.id)


class Hit(NamedTuple):
    document: Document
    score: float


def import_faiss() -> Any:
    try:
        import faiss
    except ModuleNotFoundError as error:
        advice = "from the `retrieval` extra: pip install faiss-cpu"
        raise CingsError(f"Retrieval needs FAISS, {advice}") from error
    return faiss


@dataclass(frozen=True)
class Index:
    """`corpus` and `weights` are stamps, which show when either has been replaced."""

    folder: Path
    settings: EmbedderSettings
    corpus: str
    weights: str
    shard_sizes: Sequence[int]

    @classmethod
    def open(cls, folder: Path) -> Index | None:
        if not (path := folder / _MANIFEST).exists():
            if is_occupied(folder):
                raise CingsError(
                    f"{folder} is not an index, and not empty. Choose another --index."
                )
            return None
        stored = read_json(path)
        require_known_version(stored.pop("format_version", None), _FORMAT_VERSION, path)
        try:
            return cls(folder, EmbedderSettings(**stored.pop("settings")), **stored)
        except (KeyError, TypeError) as error:
            raise CingsError(f"{path} is damaged: {error!r}") from error

    @classmethod
    def create(
        cls,
        folder: Path,
        documents: Iterable[Document],
        shard_size: int,
        settings: EmbedderSettings,
        **stamps: str,
    ) -> Index:
        """Reads the whole corpus, so that a broken row shows before the hours of encoding."""
        remove_drafts(folder.parent, of=folder.name)
        remaining, sizes = iter(documents), list[int]()
        with replacing(folder) as draft:
            (draft / "passages").mkdir(parents=True)
            while shard := list(islice(remaining, shard_size)):
                table = pyarrow.table(list(zip(*shard, strict=True)), names=Document._fields)
                parquet.write_table(table, _passages(draft, len(sizes)))
                sizes.append(len(shard))
            manifest = {"settings": asdict(settings), **stamps, "shard_sizes": sizes}
            write_json(draft / _MANIFEST, {"format_version": _FORMAT_VERSION, **manifest})
        return cls(folder, settings, stamps["corpus"], stamps["weights"], sizes)

    def for_use_with(self, settings: EmbedderSettings, corpus: str, weights: str) -> Index:
        """Only what the passages' vectors do not depend on may have changed."""
        stored = asdict(replace(self.settings, query_prefix=settings.query_prefix))
        require_same_settings(
            stored | {"weights": self.weights, "corpus": self.corpus},
            asdict(settings) | {"weights": weights, "corpus": corpus},
            f"{self.folder} was built with",
            "Choose another --index, or delete this one.",
        )
        return replace(self, settings=settings)

    def encode(self, embedder: Embedder) -> None:
        """Processes that do this at once share the shards out, and each ends with all done."""
        (self.folder / "vectors").mkdir(exist_ok=True)
        for waits in (False, True):
            for shard in range(len(self.shard_sizes)):
                target = self._vectors(shard)
                if not target.exists():
                    with suppress(Timeout), FileLock(target.with_suffix(".lock"), blocking=waits):
                        self._encode_shard(shard, embedder)

    def search(self, embedder: Embedder, questions: Sequence[str], top_k: int) -> list[list[Hit]]:
        """Each question's best passages by inner product, the best first."""
        faiss, top_k = import_faiss(), min(top_k, sum(self.shard_sizes))
        prefixed = [self.settings.query_prefix + question for question in questions]
        queries = embedder(prefixed, are_queries=True)
        starts = np.cumsum([0, *self.shard_sizes])
        heap = faiss.ResultHeap(len(queries), top_k, keep_max=True)
        for shard, size in enumerate(self.shard_sizes):
            scores, rows = self._load_vectors(shard).search(queries, min(top_k, size))
            heap.add_result(scores, rows + starts[shard])
        heap.finalize()

        documents: dict[int, Document] = {}
        found = np.unique(heap.I)
        for shard, rows in enumerate(np.split(found, np.searchsorted(found, starts[1:-1]))):
            if len(rows):
                documents |= zip(rows, self._documents(shard, rows - starts[shard]), strict=True)
        return [
            [Hit(documents[row], float(score)) for row, score in zip(rows, scores, strict=True)]
            for rows, scores in zip(heap.I, heap.D, strict=True)
        ]

    def _encode_shard(self, shard: int, embedder: Embedder) -> None:
        faiss, target = import_faiss(), self._vectors(shard)
        if target.exists():
            return
        remove_drafts(target.parent, of=target.name)
        documents = self._documents(shard, np.arange(self.shard_sizes[shard]))
        vectors = embedder([f"{self.settings.passage_prefix}{one.passage}" for one in documents])
        flat = faiss.IndexFlatIP(vectors.shape[1])
        flat.add(vectors)
        with replacing(target) as draft:
            draft.write_bytes(faiss.serialize_index(flat).data)
        logger.info("Shard %d of %d is encoded.", shard + 1, len(self.shard_sizes))

    def _load_vectors(self, shard: int) -> Any:
        try:
            return import_faiss().read_index(str(self._vectors(shard)))
        except RuntimeError as error:
            advice = "Delete it, and it is encoded again."
            raise CingsError(f"{self._vectors(shard)} is damaged. {advice}") from error

    def _documents(self, shard: int, rows: Any) -> list[Document]:
        path = _passages(self.folder, shard)
        try:
            return [Document(**row) for row in parquet.read_table(path).take(rows).to_pylist()]
        except (OSError, pyarrow.ArrowException) as error:
            raise CingsError(f"{path} is damaged: {first_line(error)}") from error

    def _vectors(self, shard: int) -> Path:
        return self.folder / "vectors" / f"{shard:05}.faiss"


def _passages(folder: Path, shard: int) -> Path:
    return folder / "passages" / f"{shard:05}.parquet"
