"""Texts as vectors, and exact search by inner product with one FAISS shard in memory at a time."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer

from cings.errors import CingsError
from cings.models.repository import Repository
from cings.retrieval.index import Index, Ranker, Ranking
from cings.runtime.devices import encoder_dtype
from cings.runtime.progress import with_progress
from cings.runtime.storage import read_json, remove_drafts, replacing

logger = logging.getLogger("cings")

MAX_TOKENS = 512
_MODULES = {"Transformer", "Pooling", "Normalize"}


class Embedder:
    """`cut` counts the texts so far that were too long for the encoder."""

    def __init__(self, source: Repository, device: torch.device, batch_size: int) -> None:
        self.source = source
        self._takes_first, self._normalises = _declared_pooling(source)
        self._model = source.load_weights(
            AutoModel, unused=lambda name: name.startswith("pooler."), dtype=encoder_dtype(device)
        )
        self._model.to(device).eval()
        with source.loading("tokenizer"):
            self._tokenizer = AutoTokenizer.from_pretrained(
                source.location, trust_remote_code=source.trust_remote_code
            )
        window = getattr(self._model.config, "max_position_embeddings", MAX_TOKENS)
        self.max_tokens = min(MAX_TOKENS, window, self._tokenizer.model_max_length)
        self._batch_size = batch_size
        self.cut = 0

    def __call__(self, texts: Sequence[str], are_queries: bool = False) -> NDArray[np.float32]:
        """In a query, [SEP] is the encoder's token: zsRE and T-REx put it before the relation."""
        vectors = np.empty((len(texts), self._model.config.hidden_size), np.float32)
        by_length = np.argsort([-len(text) for text in texts], kind="stable")
        batches = np.split(by_length, range(self._batch_size, len(texts), self._batch_size))
        for batch in with_progress(batches, "Encoding", unit="batches"):
            vectors[batch] = self._batch([texts[n] for n in batch], are_queries)
        return vectors

    @torch.inference_mode()
    def _batch(self, texts: list[str], are_queries: bool) -> NDArray[np.float32]:
        inputs = self._tokenizer(
            texts,
            padding=True,
            truncation=True,
            max_length=self.max_tokens,
            split_special_tokens=not are_queries,
            return_tensors="pt",
        )
        self.cut += sum(bool(encoding.overflowing) for encoding in inputs.encodings or ())
        hidden = self._model(**inputs.to(self._model.device)).last_hidden_state.float()
        is_real = inputs["attention_mask"][..., None]
        pooled = hidden[:, 0] if self._takes_first else (hidden * is_real).sum(1) / is_real.sum(1)
        return (normalize(pooled) if self._normalises else pooled).cpu().numpy()


def _declared_pooling(source: Repository) -> tuple[bool, bool]:
    """Whether to take the first token's state for the mean, and whether to normalise."""
    listed = source.find("modules.json")
    with source.loading("list of modules"):
        modules = json.loads(listed.read_bytes()) if listed else []
    folders = {module["type"].rpartition(".")[2]: module["path"] for module in modules}
    declared = source.find(f"{folders['Pooling']}/config.json") if "Pooling" in folders else None
    config = read_json(declared) if declared else {}
    modes = {key.removeprefix("pooling_mode_") for key, on in config.items() if on is True}
    modes = {config["pooling_mode"]} if "pooling_mode" in config else modes - {"include_prompt"}
    kinds = {mode.partition("_token")[0] for mode in modes}
    if len(kinds) > 1 or kinds - {"mean", "cls"} or folders.keys() - _MODULES:
        raise CingsError(
            f"{source.name} makes its vectors with {', '.join([*folders, *sorted(modes)])}. "
            "cings takes the mean or the first of the hidden states, perhaps normalised."
        )
    return kinds == {"cls"}, "Normalize" in folders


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
