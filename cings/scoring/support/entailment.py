"""Any of transformers' entailment models, with its results kept on disk."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from huggingface_hub import metadata_load
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from cings.errors import CingsError
from cings.models.repository import Repository
from cings.runtime.devices import open_device
from cings.runtime.progress import with_progress

_TOKENS_PER_PAIR, _TOKENS_PER_BATCH = 384, 2048

Pair = tuple[str, str]  # a premise and a hypothesis


class Relation(NamedTuple):
    """Probabilities. A model with two labels finds no contradiction."""

    entailment: float
    contradiction: float


class EntailmentModel:
    def __init__(self, source: Repository, cache: Path) -> None:
        source.require_model()
        with source.loading("configuration"):
            labels = AutoConfig.from_pretrained(source.location, trust_remote_code=False).id2label
        self._columns = [_column(labels, start) for start in ("entail", "contradict")]
        if self._columns[0] is None:
            raise CingsError(
                f"{source.name} is no entailment model: none of its labels is called entailment."
            )
        source.fetch_weights()
        self._source, self._file = source, cache / "entailment-v1.sqlite"
        self._identity = source.location, source.fingerprint

    @cached_property
    def is_multilingual(self) -> bool:
        """By its model card."""
        card = self._source.find("README.md")
        languages = ((card and metadata_load(card)) or {}).get("language") or "en"
        return languages not in ("en", ["en"])

    def relations(self, pairs: Sequence[Pair], device: str | None) -> list[Relation]:
        keys = {pair: self._key(pair) for pair in pairs}
        with self._cache() as cache:
            query = "SELECT entailment, contradiction FROM relations WHERE key = ?"
            found = {pair: cache.execute(query, (key,)).fetchone() for pair, key in keys.items()}
            for batch in self._computed([pair for pair in keys if not found[pair]], device):
                found |= batch
                with cache:
                    rows = ((keys[pair], *relation) for pair, relation in batch.items())
                    cache.executemany("REPLACE INTO relations VALUES (?, ?, ?)", rows)
        return [Relation(*found[pair]) for pair in pairs]

    def _key(self, pair: Pair) -> bytes:
        return hashlib.sha256(json.dumps([self._identity, pair]).encode()).digest()

    @contextmanager
    def _cache(self) -> Iterator[sqlite3.Connection]:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        columns = "key BLOB PRIMARY KEY, entailment REAL, contradiction REAL"
        try:
            with closing(sqlite3.connect(self._file, timeout=60)) as cache:
                cache.execute(f"CREATE TABLE IF NOT EXISTS relations ({columns}) WITHOUT ROWID")
                yield cache
        except sqlite3.DatabaseError as error:
            raise CingsError(
                f"The cache {self._file} failed: {error}. It may be deleted."
            ) from error

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        with self._source.loading("tokenizer"):
            tokenizer = AutoTokenizer.from_pretrained(self._source.location)
        network = self._source.load_weights(AutoModelForSequenceClassification, dtype=torch.float32)
        return tokenizer, network.eval()

    def _computed(self, pairs: list[Pair], device: str | None) -> Iterator[dict[Pair, Relation]]:
        if not pairs:
            return
        network, target = self._parts[1], open_device(device)
        network.to(target)
        for batch in with_progress(self._batches(pairs), "Checking support", unit="batches"):
            inputs = self._encoded(batch, padding=True, return_tensors="pt").to(target)
            with torch.inference_mode(), torch.autocast(target.type, enabled=False):
                shares = network(**inputs).logits.softmax(-1).tolist()
            yield {pair: self._relation(own) for pair, own in zip(batch, shares, strict=True)}
        network.cpu()  # The device may be needed for training.

    def _batches(self, pairs: list[Pair]) -> list[list[Pair]]:
        lengths = {pair: len(self._encoded([pair])["input_ids"][0]) for pair in pairs}
        batches: list[list[Pair]] = []
        for pair in sorted(pairs, key=lambda pair: -lengths[pair]):
            if not batches or (len(batches[-1]) + 1) * lengths[batches[-1][0]] > _TOKENS_PER_BATCH:
                batches.append([])
            batches[-1].append(pair)
        return batches

    def _encoded(self, pairs: Sequence[Pair], **options: Any) -> Any:
        tokenizer, columns = self._parts[0], map(list, zip(*pairs, strict=True))
        limit = min(_TOKENS_PER_PAIR, tokenizer.model_max_length)
        return tokenizer(
            *columns, truncation=True, max_length=limit, split_special_tokens=True, **options
        )

    def _relation(self, shares: list[float]) -> Relation:
        """Rounded, since the last digits depend on the other pairs of a batch."""
        return Relation(*(0.0 if n is None else round(shares[n], 3) for n in self._columns))


def _column(labels: dict[int, str], start: str) -> int | None:
    return next((n for n, label in labels.items() if label.lower().startswith(start)), None)
