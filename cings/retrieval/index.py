"""A corpus on disk, in shards, with whatever a retriever has made of it.

index.json              the format's version, the encoder, the corpus and the shards' sizes
passages/N.parquet      id, title and text; all are written before any is encoded
vectors/N.faiss         appears when its shard is done, so a killed build goes on from there
words-2.sqlite          in place of the vectors, for BM25
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow
from pyarrow import parquet

from cings.data.examples import Passage
from cings.errors import CingsError, first_line, require_known_version, require_same_settings
from cings.runtime.storage import is_occupied, read_json, remove_drafts, replacing, write_json

_MANIFEST = "index.json"
_FORMAT_VERSION = 1
_ROWS_AT_ONCE = 2048

Ranking = list[tuple[int, float]]  # passages' numbers in the whole corpus, with their scores


@dataclass(frozen=True)
class EmbedderSettings:
    """All that a vector depends on. Some encoders, such as E5, expect the prefixes."""

    encoder: str = "facebook/contriever-msmarco"
    query_prefix: str = ""
    passage_prefix: str = ""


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


class Ranker(ABC):
    """`encoder` names it in an index, and `weights` is a stamp of those that it has."""

    encoder: str
    weights: str

    @abstractmethod
    def build(self, index: Index) -> None:
        """Adds whatever the index still lacks for a search."""

    @abstractmethod
    def rank(self, index: Index, questions: Sequence[str], top_k: int) -> list[Ranking]:
        """Each question's best passages, the best first."""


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
            for first in remaining:
                shard = chain([first], islice(remaining, shard_size - 1))
                sizes.append(_write_shard(_passages(draft, len(sizes)), shard))
            manifest = {"settings": asdict(settings), **stamps, "shard_sizes": sizes}
            write_json(draft / _MANIFEST, {"format_version": _FORMAT_VERSION, **manifest})
        return cls(folder, settings, stamps["corpus"], stamps["weights"], sizes)

    def for_use_with(self, settings: EmbedderSettings, corpus: str, weights: str) -> Index:
        """Refuses settings or weights under which the passages' vectors would differ."""
        stored = asdict(replace(self.settings, query_prefix=settings.query_prefix))
        require_same_settings(
            stored | {"weights": self.weights, "corpus": self.corpus},
            asdict(settings) | {"weights": weights, "corpus": corpus},
            f"{self.folder} was built with",
            "Choose another --index, or delete this one.",
        )
        return replace(self, settings=settings)

    def search(self, ranker: Ranker, questions: Sequence[str], top_k: int) -> list[list[Hit]]:
        rankings = ranker.rank(self, questions, min(top_k, sum(self.shard_sizes)))
        documents = self._documents({number for ranking in rankings for number, _ in ranking})
        return [[Hit(documents[number], score) for number, score in one] for one in rankings]

    def shard(self, number: int) -> Iterator[Document]:
        for batch in self._batches(number):
            yield from (Document(**row) for row in batch.to_pylist())

    def _documents(self, numbers: Collection[int]) -> dict[int, Document]:
        wanted, starts = np.array(sorted(numbers), int), np.cumsum([0, *self.shard_sizes])
        found = []
        for shard in np.unique(np.searchsorted(starts, wanted, side="right") - 1):
            start = starts[shard]
            for batch in self._batches(shard):
                first, last = np.searchsorted(wanted, [start, start + len(batch)])
                found += batch.take(wanted[first:last] - start).to_pylist()
                start += len(batch)
        return {int(number): Document(**row) for number, row in zip(wanted, found, strict=True)}

    def _batches(self, shard: int) -> Iterator[pyarrow.RecordBatch]:
        path = _passages(self.folder, shard)
        try:
            with parquet.ParquetFile(path, pre_buffer=False) as file:
                yield from file.iter_batches(_ROWS_AT_ONCE)
        except (OSError, pyarrow.ArrowException) as error:
            raise CingsError(f"{path} is damaged: {first_line(error)}") from error


def _write_shard(path: Path, documents: Iterator[Document]) -> int:
    schema, size = pyarrow.schema([(name, pyarrow.string()) for name in Document._fields]), 0
    with parquet.ParquetWriter(path, schema) as file:
        while rows := list(islice(documents, _ROWS_AT_ONCE)):
            file.write_table(pyarrow.table(list(zip(*rows, strict=True)), schema=schema))
            size += len(rows)
    return size


def _passages(folder: Path, shard: int) -> Path:
    return folder / "passages" / f"{shard:05}.parquet"
