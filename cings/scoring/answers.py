"""How well one prediction matches the best of its gold answers, from 0 to 1."""

import re
import string
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from rapidfuzz.distance import LCSseq

from cings.data.predictions import MatchRule
from cings.scoring.strict import plain_words, strict_tokens, without_article

RowScore = Callable[[str, Sequence[str], MatchRule], float]

_WORDS_IN_A_LONG_ANSWER = 6
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(a|an|the)\b")
_WORD_OR_SIGN = re.compile(r"\w+|\S")
_YES_OR_NO = re.compile(r"\s*(?:yes|no|true|false)\s*(?:$|[.,:;!](?! ?\d))", re.IGNORECASE)


def normalise(text: str) -> str:
    """SQuAD's rule: lower case, no ASCII punctuation, no articles, single spaces."""
    return " ".join(_ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split())


def contains(prediction: str, answers: Sequence[str], rule: MatchRule = "squad") -> float:
    return float(any(gold in said for said, gold in _comparable(prediction, answers, rule, True)))


def exact_match(prediction: str, answers: Sequence[str], rule: MatchRule = "squad") -> float:
    return float(any(gold == said for said, gold in _comparable(prediction, answers, rule)))


def token_f1(prediction: str, answers: Sequence[str], rule: MatchRule = "squad") -> float:
    pairs = _comparable(prediction, answers, rule)
    return max((word_f1(said.split(), gold.split()) for said, gold in pairs), default=0.0)


ROW_SCORES: dict[str, RowScore] = {"accuracy": contains, "exact_match": exact_match, "f1": token_f1}


def is_long(answers: Sequence[str]) -> bool:
    """Whether these are sentences, which a right answer need not contain word for word."""
    return min((len(one.split()) for one in answers), default=0) >= _WORDS_IN_A_LONG_ANSWER


def is_yes_or_no(answer: str) -> bool:
    """Alone, or before a reason."""
    return _YES_OR_NO.match(answer) is not None


def are_mostly_long(rows: Sequence[Sequence[str]]) -> bool:
    """Whether a dataset's answers are sentences, and so go by ROUGE-L and not by accuracy."""
    return are_most(sum(map(is_long, rows)), len(rows))


def are_most(long_rows: Any, rows: Any) -> Any:
    """The same from counts, which may be arrays."""
    return 2 * long_rows > rows


def rouge_l(prediction: str, answers: Sequence[str]) -> float:
    """The F1 of the longest common subsequence of words, without stemming."""
    said = plain_words(prediction)
    golds = filter(None, map(plain_words, answers))
    shares = (2 * LCSseq.similarity(said, gold) / (len(said) + len(gold)) for gold in golds)
    return max(shares, default=0.0)


def _comparable(
    prediction: str, answers: Sequence[str], rule: MatchRule, keeps_article: bool = False
) -> Iterator[tuple[str, str]]:
    said = _in_form(prediction, rule, keeps_article)
    for answer in [answers] if isinstance(answers, str) else answers:
        if (gold := _in_form(answer, rule)).strip():
            yield said, gold
        elif answer.strip():
            # "A" or "*" normalises to nothing, which any prediction would contain.
            yield _whole_words(prediction), _whole_words(answer)


@lru_cache(2**10)  # A passage is searched for many answers.
def _in_form(text: str, rule: MatchRule, keeps_article: bool = False) -> str:
    if rule == "squad":
        return normalise(text)
    tokens = strict_tokens(text)
    # With a space at each end, only whole tokens can be contained.
    return f" {' '.join(tokens if keeps_article else without_article(tokens))} "


def _whole_words(text: str) -> str:
    return f" {' '.join(_WORD_OR_SIGN.findall(text.lower().strip().removesuffix('.') or text))} "


def word_f1(said: list[str], gold: list[str]) -> float:
    shared = (Counter(said) & Counter(gold)).total()
    return 2 * shared / (len(said) + len(gold)) if shared else 0.0
