"""The `strict` rule's tokens: whole words and numbers, in any script."""

import unicodedata

import regex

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


def strict_tokens(text: str) -> list[str]:
    spaced = _RAISED_OR_FRACTION.sub(r" \g<0>", _INVISIBLE.sub("", text))  # 10² is not 102.
    folded = unicodedata.normalize("NFKC", spaced).casefold().replace("\N{MINUS SIGN}", "-")
    return list(map(_canonical, _TOKEN.findall(unicodedata.normalize("NFC", folded))))


def plain_words(text: str) -> list[str]:
    """ROUGE's tokens, for any script: every sign parts two, even within a number."""
    return _WORD.findall(text.lower())


def without_article(tokens: list[str]) -> list[str]:
    """Only a leading one goes, since the A of vitamin A is no article."""
    return tokens[1:] if len(tokens) > 1 and tokens[0] in _ARTICLES else tokens


def _canonical(token: str) -> str:
    if token.endswith("."):  # U.S.
        return token.replace(".", "")
    if _GROUPED.match(token):
        token = token.replace(",", "")
    return _POINT_ZERO.sub("", token)
