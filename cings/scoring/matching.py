"""How well one prediction matches the best of its gold answers, from 0 to 1."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import regex
from rapidfuzz.distance import LCSseq

from cings.data.predictions import MatchRule

# These scripts put no space between words, or join particles to them. MLQA splits Chinese so.
_BY_CHARACTER = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
WORD_CHARACTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_BY_CHARACTER}]]"  # for regex.VERSION1
_TOKEN = regex.compile(
    rf"""(?:(?<!{WORD_CHARACTER}|[.-])-?\.?)?\d+(?:[.,]\d+)*{WORD_CHARACTER}*
       | (?:(?={WORD_CHARACTER})\p{{L}}\.){{2,}}
       | {WORD_CHARACTER}+(?:\+\+|\#)?
       | [{_BY_CHARACTER}]\p{{M}}*""",
    regex.VERSION1 | regex.VERBOSE,
)
_WORD = regex.compile(rf"{WORD_CHARACTER}+|[{_BY_CHARACTER}]\p{{M}}*", regex.VERSION1)
_GROUPED = regex.compile(r"-?\d{1,3}(?:,\d{3})+(?![\d,])")
_POINT_ZERO = regex.compile(r"(?<=^-?\d+)\.0{1,2}$")
_RAISED_OR_FRACTION = regex.compile(r"\p{No}")
_INVISIBLE = regex.compile(r"\p{Cf}")
_ARTICLES = ("a", "an", "the")

RowScore = Callable[[str, Sequence[str], MatchRule], float]

_WORDS_IN_A_LONG_ANSWER = 6
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(a|an|the)\b")
_WORD_OR_SIGN = re.compile(r"\w+|\S")
_YES_OR_NO = re.compile(r"\s*(?:yes|no|true|false)\s*(?:$|[.,:;!](?! ?\d))", re.IGNORECASE)

_LEADING_YES_OR_NO = re.compile(r"[\W_]*(yes|no)\b", re.IGNORECASE)


def strict_tokens(text: str) -> list[str]:
    if not text.isascii():
        text = _RAISED_OR_FRACTION.sub(r" \g<0>", _INVISIBLE.sub("", text))  # 10² is not 102.
    folded = unicodedata.normalize("NFKC", text).casefold().replace("\N{MINUS SIGN}", "-")
    return list(map(_canonical, _TOKEN.findall(unicodedata.normalize("NFC", folded))))


def plain_words(text: str) -> list[str]:
    """ROUGE's tokens, for any script: every sign parts two, even within a number."""
    return _WORD.findall(text.lower())


def without_article(tokens: list[str]) -> list[str]:
    """Only a leading one goes, since the A of vitamin A is no article."""
    return tokens[1:] if len(tokens) > 1 and tokens[0] in _ARTICLES else tokens


def _canonical(token: str) -> str:
    if token.isalpha():
        return token
    if token.endswith("."):  # U.S.
        return token.replace(".", "")
    if _GROUPED.match(token):
        token = token.replace(",", "")
    return _POINT_ZERO.sub("", token)


def normalise(text: str) -> str:
    """SQuAD's rule: lower case, no ASCII punctuation, no articles, single spaces."""
    return " ".join(_ARTICLE.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split())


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
    """Whether the answer is a yes or a no, alone or before a reason."""
    return _YES_OR_NO.match(answer) is not None


def are_mostly_long(rows: Sequence[Sequence[str]]) -> bool:
    """Whether a dataset's answers are sentences, and so go by ROUGE-L and not by accuracy."""
    return are_most(sum(map(is_long, rows)), len(rows))


def are_most(long_rows: Any, rows: Any) -> Any:
    """Whether more than half of the rows are long. The counts may be arrays."""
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


@lru_cache(2**13)  # A passage is searched for many answers.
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


def leading_yes_or_no(reply: str) -> str | None:
    found = _LEADING_YES_OR_NO.match(reply)
    return found[1].lower() if found else None
