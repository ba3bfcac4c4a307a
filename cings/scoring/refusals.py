"""Whether a reply declines to answer."""

import re

from cings.scoring.answers import normalise

_SOURCE = r"(?:given |provided )?(?:context|passage|document|text)s?"
# On normalised text, which has no articles or apostrophes.
_REFUSAL = re.compile(
    r"(?:unanswerable|no answer)$"
    r"|(?:(?:im |i am )?sorry (?:but )?)?"
    r"(?:i (?:dont|do not) know(?:$| answer| wh\w+| how| if| from| based| because| sorry)"
    r"|i (?:cant|cannot) (?:answer|find)"
    rf"|{_SOURCE} (?:does not|doesnt|do not|dont) (?:answer|say|mention|contain|provide))\b"
)


def is_refusal(reply: str) -> bool:
    """An empty reply is one too, which is how SQuAD 2.0's systems abstain."""
    said = normalise(reply.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    return not said or _REFUSAL.match(said) is not None
