"""Greedy decoding: the likeliest token at every step, whatever the model has stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import torch
from torch.nn.utils.rnn import pad_sequence

from cings.batches import Prompt
from cings.decoding.continuations import Continuations
from cings.layout.encoder import Encoder
from cings.models.language_model import LanguageModel
from cings.pictures import Picture
from cings.predictions import Prediction

_Prompts = Sequence[Sequence[int]]


@dataclass(frozen=True)
class GreedyDecoder:
    model: LanguageModel
    encoder: Encoder
    max_new_tokens: int

    def __call__(self, prompts: Sequence[Prompt]) -> list[Prediction]:
        pictures = [prompt.picture for prompt in prompts if prompt.picture]
        answers = self.generate([prompt.tokens.ids.tolist() for prompt in prompts], pictures)
        return [
            Prediction.of(
                prompt.example,
                self.encoder.decode_answer(answer),
                context_cut=prompt.tokens.removed > 0,
                unfinished=len(answer) == self.max_new_tokens,
            )
            for prompt, answer in zip(prompts, answers, strict=True)
        ]

    @torch.no_grad()
    def generate(self, prompts: _Prompts, pictures: Sequence[Picture] = ()) -> list[list[int]]:
        """The tokens that follow each prompt, without the stop token."""
        if not prompts:
            return []
        return (self._packed if self.model.packed else self._padded)(prompts, pictures)

    def _packed(self, prompts: _Prompts, pictures: Sequence[Picture]) -> list[list[int]]:
        answers: list[list[int]] = [[] for _ in prompts]
        continuations = Continuations(self.model, prompts, pictures, self.max_new_tokens)
        while continuations.rows:
            tokens = continuations.logits.argmax(dim=-1)
            ended = []
            for row, token in zip(continuations.rows, tokens.tolist(), strict=True):
                stops = token in self.model.stop_ids
                if not stops:
                    answers[row].append(token)
                ended.append(stops or len(answers[row]) == self.max_new_tokens)
            continuations.advance(tokens, ended)
        return answers

    def _padded(self, prompts: _Prompts, pictures: Sequence[Picture]) -> list[list[int]]:
        rows = [torch.tensor(prompt, device=self.model.device) for prompt in prompts]
        ones = [torch.ones_like(row) for row in rows]
        input_ids = pad_sequence(rows, batch_first=True, padding_side="left")
        output = self.model.causal_lm.generate(
            **{"input_ids": input_ids} | self.model.inputs(input_ids, pictures),
            attention_mask=pad_sequence(ones, batch_first=True, padding_side="left"),
            max_new_tokens=self.max_new_tokens,
            synced_gpus=False,  # Sharded processes are kept in step by `in_lockstep`.
        )
        return [
            list(takewhile(lambda token: token not in self.model.stop_ids, row))
            for row in output[:, input_ids.shape[1] :].tolist()
        ]
