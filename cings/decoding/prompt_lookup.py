"""Prompt lookup: a model that is copying from its passage will likely go on with it."""

from collections.abc import Sequence

# The longer the stretch that the answer has repeated, the longer the draft that is worth a try.
_STRETCHES = (16, 8, 4, 3, 2, 1)
# While a pass has so few tokens, one more costs little beside reading the weights.
_FEW_ROWS = 4


class PromptLookup:
    """Tokens are kept as characters, so that `str` does the searching."""

    def __init__(self, prompt: Sequence[int]) -> None:
        self._prompt = _as_text(prompt)

    def draft(self, answer: Sequence[int], rows: int, most: int) -> list[int]:
        """What followed the latest earlier use of the answer's last tokens."""
        text = self._prompt + _as_text(answer)
        for length in _STRETCHES[: None if rows <= _FEW_ROWS else -1]:
            if (start := text.rfind(text[-length:], 0, -1)) >= 0:
                following = text[start + length :]
                return list(map(ord, following[: min(length, most)]))
        return []


def _as_text(tokens: Sequence[int]) -> str:
    return "".join(map(chr, tokens))
