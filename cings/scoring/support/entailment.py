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
from cings.runtime.devices import encoder_dtype, open_device
from cings.runtime.progress import with_progress

_TOKENS_PER_PAIR = 384
_TOKENS_ON_A_CPU, _TOKENS_ON_A_GPU = 2**11, 2**14  # in one batch

Pair = tuple[str, str]  # a premise and a hypothesis


class NliScores(NamedTuple):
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
        self._networks: dict[torch.device, Any] = {}

    @cached_property
    def is_multilingual(self) -> bool:
        """Whether its model card names other languages than English."""
        card = self._source.find("README.md")
        languages = ((card and metadata_load(card)) or {}).get("language") or "en"
        return languages not in ("en", ["en"])

    def relations(self, pairs: Sequence[Pair], device: str | None) -> list[NliScores]:
        if not pairs:
            return []
        target = open_device(device)
        keys = {pair: self._key(pair, encoder_dtype(target)) for pair in pairs}
        with self._cache() as cache:
            query = "SELECT entailment, contradiction FROM relations WHERE key = ?"
            found = {pair: cache.execute(query, (key,)).fetchone() for pair, key in keys.items()}
            for batch in self._computed([pair for pair in keys if not found[pair]], target):
                found |= batch
                with cache:
                    rows = ((keys[pair], *relation) for pair, relation in batch.items())
                    cache.executemany("REPLACE INTO relations VALUES (?, ?, ?)", rows)
        return [NliScores(*found[pair]) for pair in pairs]

    def _key(self, pair: Pair, dtype: torch.dtype) -> bytes:
        facts = [self._identity, pair] + ([] if dtype == torch.float32 else [str(dtype)])
        return hashlib.sha256(json.dumps(facts).encode()).digest()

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
    def _tokenizer(self) -> Any:
        with self._source.loading("tokenizer"):
            return AutoTokenizer.from_pretrained(self._source.location)

    def _network(self, device: torch.device) -> Any:
        if device not in self._networks:
            kind, dtype = AutoModelForSequenceClassification, encoder_dtype(device)
            self._networks[device] = self._source.load_weights(kind, dtype=dtype).to(device).eval()
        return self._networks[device]

    def _computed(self, pairs: list[Pair], device: torch.device) -> Iterator[dict[Pair, NliScores]]:
        if not pairs:
            return
        network = self._network(device)
        tokens = _TOKENS_ON_A_GPU if device.type == "cuda" else _TOKENS_ON_A_CPU
        for batch in with_progress(
            self._batches(pairs, tokens), "Checking support", unit="batches"
        ):
            inputs = self._encoded(batch, padding=True, return_tensors="pt").to(device)
            with torch.inference_mode(), torch.autocast(device.type, enabled=False):
                shares = network(**inputs).logits.float().softmax(-1).tolist()
            yield {pair: self._relation(own) for pair, own in zip(batch, shares, strict=True)}

    def _batches(self, pairs: list[Pair], tokens: int) -> list[list[Pair]]:
        lengths = {pair: len(self._encoded([pair])["input_ids"][0]) for pair in pairs}
        batches: list[list[Pair]] = []
        for pair in sorted(pairs, key=lambda pair: -lengths[pair]):
            if not batches or (len(batches[-1]) + 1) * lengths[batches[-1][0]] > tokens:
                batches.append([])
            batches[-1].append(pair)
        return batches

    def _encoded(self, pairs: Sequence[Pair], **options: Any) -> Any:
        tokenizer, columns = self._tokenizer, map(list, zip(*pairs, strict=True))
        limit = min(_TOKENS_PER_PAIR, tokenizer.model_max_length)
        return tokenizer(
            *columns, truncation=True, max_length=limit, split_special_tokens=True, **options
        )

    def _relation(self, shares: list[float]) -> NliScores:
        """Rounded, since the last digits depend on the other pairs of a batch."""
        return NliScores(*(0.0 if n is None else round(shares[n], 3) for n in self._columns))


def _column(labels: dict[int, str], start: str) -> int | None:
    return next((n for n, label in labels.items() if label.lower().startswith(start)), None)
