"""The attention probe, for a language model or a VLM."""

from dataclasses import asdict
from typing import Any

import torch

from cings.batches.packing import EvaluationBatch
from cings.data.predictions import Prediction
from cings.errors import CingsError
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.models.language_model import LanguageModel
from cings.models.vision.loading import load_vlm
from cings.models.vision.source import VlmSource, open_model
from cings.probe.probe import Probe
from lightning_modules.text import TextModule


class AttentionProbeModule(TextModule):
    """Answers, and measures what each answer attended to and depended on.

    Args:
        pretrained: A Hub id, a model folder, or one of our exports, for text or images.
        layers: The layers whose attention is averaged, as in [0, -1]. By default all.
        heads: The same, for heads.
        sink_tokens: How many first tokens are counted apart, as attention sinks.
        maps: How many of the first rows are drawn.
        causal: Also score each answer with its context removed, and swapped for another row's.
    """

    result_suffix = "-attention"
    _probe: Probe

    def __init__(
        self,
        pretrained: str,
        *,
        layers: list[int] | None = None,
        heads: list[int] | None = None,
        sink_tokens: int = 1,
        maps: int = 4,
        causal: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(pretrained, **kwargs)
        self.source = open_model(
            pretrained, self.source.trust_remote_code, self.source.allow_pickle
        )
        self._probe = Probe(layers, heads, sink_tokens, maps, causal)

    def check_source(self, chat_tokenizer: ChatTokenizer) -> None:
        if self.trainer.state.fn == "fit":
            raise CingsError(
                "To probe while training, add --model.probe_attention true to its config."
            )
        super().check_source(chat_tokenizer)

    def predict_step(self, batch: EvaluationBatch) -> list[Prediction]:
        return self._answer(batch, self._probe)

    @property
    def answer_settings(self) -> dict[str, Any]:
        return super().answer_settings | {"probe": asdict(self._probe)}

    def _load(
        self, chat_tokenizer: ChatTokenizer, dtype: torch.dtype, as_in_training: bool
    ) -> LanguageModel:
        if isinstance(self.source, VlmSource):
            return load_vlm(self.source, chat_tokenizer, dtype, self._packed)
        return super()._load(chat_tokenizer, dtype, as_in_training)
