"""Whether a reply declines to answer, in the English of people and of models."""

import re
from collections.abc import Sequence
from functools import lru_cache

from cings.data.predictions import Prediction
from cings.scoring.matching import exact_match, strict_tokens
from cings.scoring.sentences import sentence_spans, without_citations
from cings.scoring.words import is_chatter

_WORDS_PER_SENTENCE = 60
_LONGEST_ASIDE = 25  # words that may stand before or after a refusal, and not make it an answer


def _any(words: str) -> str:
    return f"(?:{'|'.join(word.replace('_', ' ') for word in words.split())})"


# These match the lower-case words of a sentence, with single spaces and contractions written out.
_GAP = r"(?: \S+){0,%d}?"
_SOURCE = _any("contexts? passages? documents? documentation texts? sources? articles? excerpts?")
_SOURCE = (
    rf"(?:{_SOURCE}|snippets?|paragraphs?|search results|knowledge base|retrieved \w+"
    r"|(?:given|provided|available) information|information(?: \w+)? (?:given|provided))"
)
_TELL = _any(
    "answer say mention contain provide include specify state give address discuss cover have "
    "offer indicate explain describe tell list detail"
)
_TOLD = _any("mentioned specified stated provided given covered addressed discussed found included")
_INFORMATION = _any("information info details? mention answer data context evidence indication")
_FIND = _any("answer find determine tell say provide help locate confirm give assist verify see")
_UNABLE = _any("can_not could_not unable_to not_able_to")
_DECLINING = re.compile(
    "|".join(
        rf"\b(?:{pattern})\b"
        for pattern in (
            r"^(?:unanswerable|no answer|no idea|not sure|do not know)(?: sorry)?$",
            r"^(?:not (?:mentioned|stated|specified|provided|answerable|enough information))$",
            r"^(?:insufficient|no|not enough)(?: \w+)? (?:information|context)(?: is| was)?"
            rf"(?=$| available| about| on| regarding| to| for| {_TOLD}(?!.* (?:to|by) ))",
            r"^empty response$|^(?:ich weiss (?:es )?nicht|je ne sais pas|no lo sé|non lo so)$",
            r"i (?:\w+ )?do not (?:really )?know(?=$| the answer| wh| how| if| from| based| because"
            r"| sorry| that$| enough| anything| about| the \w+ \w+)",
            r"i have no (?:idea|clue|way)",
            r"i do not have the (?:ability|means) to",
            r"i am not (?:sure|certain|aware)(?=$| wh| how| about| of)",
            rf"i (?:am |was |would be |will be |\w+ly )?{_UNABLE} (?:\w+ly )?{_FIND}"
            r"(?! \w+ing| but)",
            rf"(?:i|we) (?:do not|did not) (?:have|see|find){_GAP % 3} (?:{_INFORMATION}|access)",
            rf"i (?:have|found|see) (?:no|insufficient){_GAP % 1} {_INFORMATION}",
            r"(?:unable to|not possible to|impossible to) (?:\w+ly )?(?:answer|provide an answer)",
            rf"(?:^|it is )(?:{_UNABLE}|not possible to) {_FIND}{_GAP % 16} {_SOURCE}",
            r"^can not (?:answer|be (?:determined|answered))",
            r"(?:question|this|that|it) (?:is unanswerable|is not answerable|can not be answered)",
            rf"can not be (?:determined|answered|found|inferred){_GAP % 4} {_SOURCE}",
            rf"(?:^|(?:the|these|this|given|provided|your) ){_SOURCE}{_GAP % 3} "
            rf"(?:does not|do not|did not|fails? to) (?:\w+ly |seem to |appear to )?{_TELL}",
            rf"(?:none of|nothing in) (?:the|these)(?: \w+)? {_SOURCE}",
            rf"{_SOURCE} {_TELL}s? (?:no|nothing)",
            rf"(?:not|no|insufficient) (?:\w+ly )?(?:{_TOLD}|available|present|{_INFORMATION})"
            rf"{_GAP % 14} (?:in|within|by|from) (?:the|these|this|any of the)(?: \w+)? {_SOURCE}",
            rf"answer{_GAP % 4} is not (?:in|known|available|{_TOLD})",
            rf"there is (?:not enough|insufficient|no)(?: \w+)? {_INFORMATION}{_GAP % 3} "
            r"(?:to answer|to determine|provided|given)",
        )
    )
)
_GOING_ON = re.compile(r"\b(?:but|however|although|though|nevertheless|that said)\b(.*)")
_STILL_NEGATIVE = re.compile(r"\b(?:only|not|none)\b")
_OFFER = re.compile(
    r"\b(?:if you|please|let me know|feel free|you (?:may|might|could|can) (?:want|wish|try|check)"
    r"|would you|could you|can you|i (?:can|would|could) (?:\w+ )?(?:help|happy|glad|try)"
    r"|i (?:would )?(?:recommend|suggest))\b"
)
_POLITE = re.compile(r"\b(?:sorry|apolog\w+|unfortunately|question|thank|as an?(?: \S+){0,2} ai)\b")
_ASIDE = re.compile(
    rf"^(?:\w+ )?(?:they|it|these) (?:only |just |mainly )?(?:(?:is|are) about|discuss|describe"
    rf"|focus|talk|mention|cover)|\b(?:{_SOURCE}|information|i|you|we|try|contact|consult|ask)\b"
)
_ATTRIBUTION = re.compile(r"\b(?:according to|i (?:think|believe)|(?:say|state|suggest)s? that)\b")
_CONCLUSION = re.compile(r"(?:therefore|thus|so|hence|as a result|consequently)\b")
_CONTRACTIONS = {"can't": "can not", "cannot": "can not", "cant": "can not", "dont": "do not"}
_CONTRACTIONS |= {"won't": "will not", "i'm": "i am", "it's": "it is", "there's": "there is"}
_CONTRACTED = re.compile(rf"\b(?:{'|'.join(_CONTRACTIONS)})\b|n't\b")
_TITLE = re.compile(r"\bI (?:[A-Z][a-z']+ ){3,}")  # of a song, say
_APOLOGY = re.compile(r"^(?:i am (?:\w+ )?sorry|sorry|i apologi[sz]e|my apologies)(?: but)? ")


class WholeReply(str):
    """A phrase that is a refusal only if nothing else is said, as "None" is."""


def refuses(row: Prediction, phrases: Sequence[str] = ()) -> bool:
    """Whether the answer is a refusal. One that equals the gold answer is not."""
    if row.refusal is not None:
        return row.refusal
    if row.is_rejected or row.unfinished:  # One that is cut off might have gone on to answer.
        return False
    if row.is_empty:  # That is how SQuAD 2.0's systems abstain.
        return row.rule == "squad" and not row.reasoning
    if not is_refusal(row.prediction, phrases):
        return False
    return not (row.answerable and exact_match(row.prediction, row.answers, row.rule))


def is_refusal(reply: str, phrases: Sequence[str] = ()) -> bool:
    """It declines, and does not answer all the same. Any reply with one of `phrases` is one."""
    return _has_any(reply, phrases) or _declines(reply)


@lru_cache(2**15)  # Most figures of an answer ask.
def _declines(reply: str) -> bool:
    texts = [reply[start:end] for start, end in sentence_spans(reply, _WORDS_PER_SENTENCE)]
    sentences = [_plain(text) for text in texts if not text.endswith(":") or len(texts) == 1]
    declining = [(n, found) for n, one in enumerate(sentences) if (found := _DECLINING.search(one))]
    if not declining:
        return False
    (first, found), (last, _) = declining[0], declining[-1]
    # Some models add "Therefore, unable to answer" to a whole answer.
    stated = " ".join(one for one in sentences[:last] if not _STILL_NEGATIVE.search(one))
    if last == len(sentences) - 1 and _CONCLUSION.match(sentences[last]):
        return len(stated.split()) <= _LONGEST_ASIDE
    if first and not _is_courtesy(" ".join(sentences[:first])):
        return False
    rest = [sentences[first][found.end() :], *sentences[first + 1 :]]
    said = [one for one in rest if not (_OFFER.search(one) or _DECLINING.search(one))]
    is_contrasted = _GOING_ON.search(sentences[first][: found.start()])
    if is_contrasted and not _is_courtesy(sentences[first][: is_contrasted.start()]):
        return False
    goes_on = any(_GOING_ON.search(one) and not _STILL_NEGATIVE.search(one) for one in said)
    later = [one for one in sentences[first + 1 :] if one in said]
    is_brief = len(" ".join(later).split()) <= 2 * _LONGEST_ASIDE
    return is_brief and not goes_on and all(map(_is_aside, later))


def _is_aside(sentence: str) -> bool:
    """Whether a sentence after a refusal only apologises, or says what the passages are about."""
    if _ATTRIBUTION.search(sentence):
        return False
    return bool(_POLITE.search(sentence) or _ASIDE.search(sentence)) or is_chatter(sentence)


def _is_courtesy(words: str) -> bool:
    return bool(_POLITE.search(words)) and len(words.split()) <= _LONGEST_ASIDE


def _has_any(reply: str, phrases: Sequence[str]) -> bool:
    said = _plain(reply) if phrases else ""
    return any(
        said == _plain(one) if isinstance(one, WholeReply) else f" {_plain(one)} " in f" {said} "
        for one in phrases
    )


def _plain(sentence: str) -> str:
    text = without_citations(sentence).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    text = _TITLE.sub("", text).lower()
    text = _CONTRACTED.sub(lambda found: _CONTRACTIONS.get(found[0], " not"), text)
    return _APOLOGY.sub("", " ".join(strict_tokens(text)))
