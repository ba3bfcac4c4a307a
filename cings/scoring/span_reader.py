"""The extractive reader behind D-F1: what does a response answer to a disambiguated question?"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import torch
from torch import Tensor
from transformers import AutoModelForQuestionAnswering, AutoTokenizer, BatchEncoding

from cings.data.predictions import Prediction
from cings.models.repository import Repository
from cings.runtime.devices import default_device_type
from cings.scoring.rules import Annotator, Rows, ScoringContext

# The settings with which ASQA and AmbigDocs run their readers.
_WINDOW_TOKENS, _OVERLAP_TOKENS, _SPAN_TOKENS, _QUESTION_TOKENS = 384, 128, 30, 64
_WINDOWS_PER_BATCH = 16


class SpanReader(Annotator):
    """A SQuAD 2.0 model. It abstains, with an empty span, if that outscores every real one."""

    def __init__(self, source: Repository) -> None:
        self._model = source.load_weights(AutoModelForQuestionAnswering).eval()
        with source.loading("tokenizer"):
            self._tokenizer = AutoTokenizer.from_pretrained(source.location)

    def annotate(self, rows: Rows, tools: ScoringContext) -> list[Prediction]:
        """The rows, with `found` set in each of their disambiguations."""
        pairs = [(one.question, row.prediction) for row in rows for one in row.disambiguations]
        spans = iter(self.spans(pairs, tools.device or default_device_type()))
        return [
            replace(
                row,
                disambiguations=tuple(
                    replace(one, found=next(spans)) for one in row.disambiguations
                ),
            )
            for row in rows
        ]

    @torch.inference_mode()
    def spans(self, pairs: Sequence[tuple[str, str]], device: torch.device | str) -> list[str]:
        """For each question and text, the part of the text that answers it."""
        self._model.to(device)
        texts = [" ".join(text.split()) for _, text in pairs]
        best = [(-torch.inf, "")] * len(pairs)
        abstaining = [torch.inf] * len(pairs)
        by_length = iter(sorted(range(len(pairs)), key=lambda n: len(texts[n])))
        while numbers := list(islice(by_length, _WINDOWS_PER_BATCH)):
            windows = self._windows([pairs[n][0] for n in numbers], [texts[n] for n in numbers])
            for window, (starts, ends) in enumerate(self._logits(windows)):
                n = numbers[windows["overflow_to_sample_mapping"][window]]
                abstaining[n] = min(abstaining[n], float(starts[0] + ends[0]))
                in_text = torch.tensor([part == 1 for part in windows.sequence_ids(window)])
                score, first, last = _best_span(starts, ends, in_text)
                if score > best[n][0]:
                    offsets = windows["offset_mapping"][window]
                    best[n] = score, texts[n][offsets[first][0] : offsets[last][1]].strip()
        return [
            "" if null > score else span
            for (score, span), null in zip(best, abstaining, strict=True)
        ]

    def _windows(self, questions: list[str], texts: list[str]) -> BatchEncoding:
        def shortened(question: str) -> str:
            encoded = self._tokenizer(
                question, add_special_tokens=False, return_offsets_mapping=True
            )
            rest = encoded["offset_mapping"][_QUESTION_TOKENS:]
            return question[: rest[0][0]] if rest else question

        return self._tokenizer(
            list(map(shortened, questions)),
            texts,
            truncation="only_second",
            max_length=_WINDOW_TOKENS,
            stride=_OVERLAP_TOKENS,
            padding=True,
            split_special_tokens=True,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
            return_tensors="pt",
        )

    def _logits(self, windows: BatchEncoding) -> list[tuple[Tensor, Tensor]]:
        logits: list[tuple[Tensor, Tensor]] = []
        names = [name for name in self._tokenizer.model_input_names if name in windows]
        for chunk in torch.arange(len(windows["input_ids"])).split(_WINDOWS_PER_BATCH):
            output = self._model(
                **{name: windows[name][chunk].to(self._model.device) for name in names}
            )
            logits += zip(output.start_logits.cpu(), output.end_logits.cpu(), strict=True)
        return logits


def _best_span(starts: Tensor, ends: Tensor, in_text: Tensor) -> tuple[float, int, int]:
    allowed = (in_text[:, None] & in_text).triu().tril(_SPAN_TOKENS - 1)
    scores = (starts[:, None] + ends).masked_fill(~allowed, -torch.inf)
    return float(scores.max()), *divmod(int(scores.argmax()), len(ends))
