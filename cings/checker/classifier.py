"""The local back end: a token classifier gives each of an answer's words a risk, in one pass."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from cings.checker.claims import THRESHOLD, Backend, Claims, Verdict
from cings.checker.deberta import speed_up_attention
from cings.checker.network import CheckerSource
from cings.checker.windows import Token, Window, whole_words
from cings.runtime.devices import has_native_bf16, open_device, to_device
from cings.scoring.matching import is_yes_or_no
from cings.scoring.words import Evidence, is_english

_TOKENS_ON_A_GPU = 2**14  # in one batch
_MOST_WINDOWS = 1000  # for one answer
_PASSAGES_READ_WHOLE, _CHARACTERS_READ_WHOLE = 3, 2500
_EXCERPTS_PER_CLAIM = 3

Supports = list[tuple[Token, float]]


class TokenClassifier(Backend):
    def __init__(self, source: CheckerSource) -> None:
        source.require_trained()
        source.fetch_weights()
        self._source, self._windows = source, source.windows()
        self.fingerprint = source.files.fingerprint
        self._networks: dict[torch.device, Any] = {}

    def verdicts(self, answers: Sequence[Claims], device: str | None) -> list[list[Verdict] | str]:
        prepared = list(map(self._prepared, answers))
        windows = [one for own in prepared if not isinstance(own, str) for one in own]
        supports = iter(self._supports([one.ids for one in windows], device))
        return [
            own
            if isinstance(own, str)
            else _verdicts(claims, own, list(islice(supports, len(own))))
            for claims, own in zip(answers, prepared, strict=True)
        ]

    def network(self, device: torch.device) -> Any:
        if device not in self._networks:
            with torch.random.fork_rng(devices=[]):  # A training that asks must stay the same.
                network = self._source.load()
            network = (network.merge_and_unload() if self._source.adapter else network).eval()
            speed_up_attention(network)
            dtype = torch.bfloat16 if has_native_bf16(device.type) else torch.float32
            self._networks[device] = network.to(dtype).to(device)
        return self._networks[device]

    def _prepared(self, claims: Claims) -> list[Window] | str:
        texts = (claims.text, " ".join(claims.passages))
        if all(map(is_english, texts)):
            claims = _narrowed(claims)
        elif not self._source.is_multilingual:
            return (
                "the answer or its context is not in English, which is all that the checker knows"
            )
        if is_yes_or_no(claims.text) and len(claims.text.split()) == 1 and not claims.question:
            return "a bare yes or no needs its question"
        windows = list(islice(self._windows(claims), _MOST_WINDOWS + 1))
        if len(windows) > _MOST_WINDOWS:
            return f"the answer and its passages would take more than {_MOST_WINDOWS:,} windows"
        if len({number for one in windows for number in one.claims}) < len(claims.sentences):
            return "the checker's tokenizer cannot read the answer"
        return windows

    def _supports(self, rows: list[list[int]], device: str | None) -> list[list[float]]:
        """Each token's, rounded down, since the last digits depend on the other rows of a batch."""
        if not rows:
            return []
        target, found = open_device(device), dict[int, Tensor]()
        network = self.network(target)
        # On a CPU one window is as fast as several, and needs no padding.
        for batch in _batches(rows, 0 if target.type == "cpu" else _TOKENS_ON_A_GPU):
            ids = pad_sequence([torch.tensor(rows[n]) for n in batch], True, padding_value=-1)
            ids = to_device(ids, target)
            with torch.no_grad(), torch.autocast(target.type, enabled=False):
                logits = network(ids.clamp(min=0), attention_mask=ids >= 0).logits
            found |= zip(batch, logits.float().softmax(-1)[..., 0], strict=True)
        together = torch.cat([found[n][: len(row)] for n, row in enumerate(rows)]).cpu()
        rounded = (1000 * together.double()).floor() / 1000
        return [one.tolist() for one in rounded.split([*map(len, rows)])]


def _narrowed(claims: Claims) -> Claims:
    """Of many passages, those that share words with a claim. Among others, flaws go unseen."""
    passages = claims.passages
    if len(passages) <= _PASSAGES_READ_WHOLE or sum(map(len, passages)) <= _CHARACTERS_READ_WHOLE:
        return claims
    evidence, numbers = Evidence(passages), set[int]()
    for sentence in claims.texts:
        # One further word is no evidence: it is as likely to be the flaw, found elsewhere.
        found = evidence.closest(sentence, _EXCERPTS_PER_CLAIM, least_words=2)
        found += evidence.closest(f"{claims.question} {sentence}", 1)
        numbers.update(one.passage for one in found)
    return claims._replace(passages=tuple(passages[n] for n in sorted(numbers)) or passages)


def _batches(rows: list[list[int]], tokens: int) -> list[list[int]]:
    batches: list[list[int]] = []
    for number in sorted(range(len(rows)), key=lambda number: -len(rows[number])):
        if not batches or (len(batches[-1]) + 1) * len(rows[batches[-1][0]]) > tokens:
            batches.append([])
        batches[-1].append(number)
    return batches


def _verdicts(claims: Claims, windows: list[Window], supports: list[list[float]]) -> list[Verdict]:
    """A claim is judged by the window that supports it best."""
    best: dict[tuple[int, int], Supports] = {}  # A very long sentence is in several parts.
    for window, values in zip(windows, supports, strict=True):
        for number, tokens in window.claims.items():
            own, part = [(one, values[one.position]) for one in tokens], (number, tokens[0].start)
            best[part] = max(best.get(part, own), own, key=_merit)
    by_sentence: list[Supports] = [[] for _ in claims.sentences]
    for (number, _), own in sorted(best.items()):
        by_sentence[number] += own

    evidence, verdicts = Evidence(claims.passages), []
    for sentence, own in zip(claims.sentences, by_sentence, strict=True):
        passage = evidence.passage_for(claims.text[slice(*sentence)])
        passage = evidence.passage_for(claims.question) if passage is None else passage
        verdicts.append(Verdict(_least(own), passage, tuple(_spans(claims.text, sentence, own))))
    return verdicts


def _merit(supports: Supports) -> tuple[int, float]:
    """A window without the evidence doubts a whole claim, and the one with it only the flaw."""
    return -sum(support < THRESHOLD for _, support in supports), _least(supports)


def _least(supports: Supports) -> float:
    return min(support for _, support in supports)


def _spans(
    text: str, sentence: tuple[int, int], supports: Supports
) -> Iterator[tuple[int, int, float]]:
    """Runs of unsupported words."""
    doubted = [(token, support) for token, support in supports if support < THRESHOLD]
    places = whole_words(text, sentence, [token for token, _ in doubted])
    run: tuple[int, int, float] | None = None
    for (start, end), (_, support) in zip(places, doubted, strict=True):
        if run and not text[run[1] : start].strip():
            run = run[0], end, min(run[2], support)
        else:
            yield from [run] if run else ()
            run = start, end, support
    yield from [run] if run else ()
