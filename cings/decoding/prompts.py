"""How long a prompt may be."""

from cings.errors import CingsError
from cings.models.source import ModelSource


def prompt_limit(source: ModelSource, max_length: int, max_new_tokens: int) -> int:
    """At most `max_length`, and short enough that the model can still see its whole answer."""
    if source.window is None:
        return max_length
    if max_new_tokens >= source.window:
        raise CingsError(
            f"{source.name} sees {source.window} tokens, so an answer of {max_new_tokens} leaves "
            "no room for a question. Lower max_new_tokens."
        )
    return min(max_length, source.window - max_new_tokens)
