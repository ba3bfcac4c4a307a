"""The local back end: words that the passages lack, weighed together with entailment.

Neither is enough alone. `benchmarks/support.py` fits the weights, and measures the outcome.
"""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from cings.scoring.matching import strict_tokens
from cings.scoring.support.backend import Backend, Claims, Verdict
from cings.scoring.support.entailment import EntailmentModel, NliScores
from cings.scoring.support.words import Evidence, content_words, is_english, names_and_numbers

_EXCERPTS_PER_CLAIM, _WORDS_IN_A_FRAGMENT = 2, 4
_QUOTED, _UNRELATED = NliScores(1.0, 0.0), NliScores(0.0, 0.0)


class ClaimFeatures(NamedTuple):
    """What is known of one claim. Its `new` words are in neither the passages nor the question."""

    words: int
    new: int
    new_names_and_numbers: int
    unmatched: float  # the share of all its words that its closest excerpts lack
    entailment: float
    contradiction: float
    claims: int  # in its answer
    is_fragment: bool  # The whole answer is a few words.
    passage: int | None

    @property
    def features(self) -> dict[str, float]:
        """The entailment model errs on a few sentences in a hundred, which over a long answer adds
        up. So it counts for more, the fewer claims there are.
        """
        new_share, brevity = self.new / max(1, self.words), 1 / self.claims
        return {
            "constant": 1,
            "new words": math.log1p(self.new),
            "their share": new_share,
            "new names and numbers": min(2, self.new_names_and_numbers),
            "entailment": _log_odds(self.entailment),
            "contradiction": _log_odds(self.contradiction),
            "no entailment, if brief": brevity * (1 - self.entailment),
            "contradiction, if brief": brevity * self.contradiction,
            "new share, if brief": brevity * new_share,
            "unmatched, if brief": brevity * self.unmatched * (1 - self.entailment),
            "new share, if a fragment": self.is_fragment * new_share,
        }

    @property
    def support(self) -> float:
        return self.support_under(_WEIGHTS)

    def support_under(self, weights: Mapping[str, float]) -> float:
        if self.entailment == 1 and not self.new:  # or a long quotation would add up to a doubt
            return 1.0
        risk = sum(weights[name] * value for name, value in self.features.items())
        return 1 / (1 + math.exp(risk))


_WEIGHTS = {
    "constant": -2.66,
    "new words": 0.87,
    "their share": -0.11,
    "new names and numbers": 2.81,
    "entailment": -0.06,
    "contradiction": 0.11,
    "no entailment, if brief": 0.28,
    "contradiction, if brief": 2.68,
    "new share, if brief": 0.3,
    "unmatched, if brief": 2.07,
    "new share, if a fragment": 1.95,
}


class LocalBackend(Backend):
    def __init__(self, model: EntailmentModel) -> None:
        self._model = model

    def verdicts(self, answers: Sequence[Claims], device: str | None) -> list[list[Verdict] | str]:
        obstacles = list(map(self._obstacle, answers))
        checkable = [one for one, why in zip(answers, obstacles, strict=True) if not why]
        signs = iter(self.signs(checkable, device))
        return [
            why or [Verdict(one.support, one.passage) for one in next(signs)] for why in obstacles
        ]

    def signs(self, answers: Sequence[Claims], device: str | None) -> list[list[ClaimFeatures]]:
        read = [[_read(claims, one) for one in claims.sentences] for claims in answers]
        pairs = [pair for own in read for _, pair in own if pair]
        relations = dict(zip(pairs, self._model.relations(pairs, device), strict=True))
        return [
            [signs._replace(**relations[pair]._asdict()) if pair else signs for signs, pair in own]
            for own in read
        ]

    def _obstacle(self, claims: Claims) -> str:
        texts = (" ".join(claims.sentences), " ".join(claims.passages))
        if not (all(map(is_english, texts)) or self._model.is_multilingual):
            return (
                "the answer or its context is not in English, which is all that the checker knows"
            )
        is_bare = strict_tokens(texts[0]) in (["yes"], ["no"], ["true"], ["false"])
        return "a bare yes or no needs --scoring.checker judge" if is_bare else ""


def _read(claims: Claims, sentence: str) -> tuple[ClaimFeatures, tuple[str, str] | None]:
    """The signs that words give, and what to ask the entailment model, if anything."""
    evidence = _evidence(claims.passages)
    said = set(content_words(sentence))
    words = said - set(content_words(claims.question))
    new = {word for word in words if word not in evidence}
    quoted = evidence.passage_quoted_by(sentence)
    premise = " ".join(one.text for one in evidence.closest(sentence, _EXCERPTS_PER_CLAIM))
    if quoted is None and not premise:  # Nothing in the passages bears on it.
        words = new = said or set(strict_tokens(sentence))
    signs = ClaimFeatures(
        len(words),
        len(new),
        len(new & names_and_numbers(sentence)),
        len(said - set(content_words(premise))) / max(1, len(said)),
        *(_UNRELATED if quoted is None else _QUOTED),
        len(claims.sentences),
        len(claims.sentences) == 1 and len(sentence.split()) <= _WORDS_IN_A_FRAGMENT,
        evidence.passage_for(sentence) if quoted is None else quoted,
    )
    return signs, (premise, sentence) if premise and quoted is None else None


_evidence = lru_cache(4)(Evidence)


def _log_odds(probability: float) -> float:
    return math.log((probability + 0.002) / (1.002 - probability))
