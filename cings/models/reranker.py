"""A cross-encoder, which reads a question together with a passage and scores their relevance."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from cings.errors import CingsError
from cings.models.repository import Repository
from cings.runtime.devices import encoder_dtype

_MOST_TOKENS = 512
_WINDOWS_AT_ONCE = {"cpu": 8, "cuda": 128}


class Reranker:
    """A long passage is read in overlapping windows, and has the score of its best."""

    def __init__(self, source: Repository, device: torch.device) -> None:
        kind, dtype = AutoModelForSequenceClassification, encoder_dtype(device)
        self._network = source.load_weights(kind, dtype=dtype).to(device).eval()
        if (labels := self._network.config.num_labels) != 1:
            raise CingsError(f"{source.name} gives {labels} scores for a pair, and a reranker one.")
        with source.loading("tokenizer"):
            self._tokenizer = AutoTokenizer.from_pretrained(
                source.location, trust_remote_code=source.trust_remote_code
            )
        positions = getattr(self._network.config, "max_position_embeddings", _MOST_TOKENS)
        self._window = min(_MOST_TOKENS, positions, self._tokenizer.model_max_length)

    @torch.inference_mode()
    def scores(self, question: str, passages: Sequence[str]) -> NDArray[np.float32]:
        best = np.full(len(passages), -np.inf, np.float32)
        if not passages:
            return best
        windows = self._tokenizer(
            [self._shortened(question)] * len(passages),
            list(passages),
            truncation="only_second",
            max_length=self._window,
            stride=self._window // 8,
            split_special_tokens=True,
            return_overflowing_tokens=True,
        )
        owners, device = np.array(windows.pop("overflow_to_sample_mapping")), self._network.device
        by_length = np.argsort(list(map(len, windows["input_ids"])), kind="stable")
        size = _WINDOWS_AT_ONCE.get(device.type, _WINDOWS_AT_ONCE["cpu"])
        for batch in np.split(by_length, range(size, len(by_length), size)):
            chosen = {name: [values[n] for n in batch] for name, values in windows.items()}
            inputs = self._tokenizer.pad(chosen, return_tensors="pt", verbose=False).to(device)
            logits = self._network(**inputs).logits[:, 0]
            np.maximum.at(best, owners[batch], logits.float().cpu().numpy())
        return best

    def _shortened(self, question: str) -> str:
        """Its end, since a long question usually follows its preamble."""
        offsets = self._tokenizer(
            question, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )["offset_mapping"]
        return question[offsets[-(self._window // 4) :][0][0] :] if offsets else question
